// An input is read as a shape list and as an edge list. Either is within its limits or gets an
// error that names the file, and reads the same once it is gzipped.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "fuzz/target.hpp"
#include "workload/edge_list.hpp"
#include "workload/input_file.hpp"
#include "workload/shape_list.hpp"

namespace ky::fuzz {
namespace {

std::string gzipped(std::string_view text) {
  constexpr int kWindowBits = 9, kWithGzipHeader = 16;
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, kWindowBits + kWithGzipHeader, 1, Z_DEFAULT_STRATEGY);
  std::string member(deflateBound(&stream, text.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(member.data());
  stream.avail_out = member.size();
  expect(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib keeps to its bound");
  member.resize(stream.total_out);
  deflateEnd(&stream);
  return member;
}

std::string shapes_in(const std::string& path) {
  const workload::ShapeList list = workload::read_shape_list(path);
  std::string names;
  const auto add = [&](const auto& shape, std::initializer_list<std::int64_t> sizes) {
    expect(std::min(sizes) >= 1 && std::max(sizes) <= workload::kMaxSize, "sizes are in range");
    names += name_of(shape) + shape.source + '\n';
  };
  for (const auto& s : list.gemm) add(s, {s.batch, s.m, s.n, s.k});
  for (const auto& s : list.conv) add(s, {s.n, s.h, s.w, s.c_in, s.c_out, s.stride});
  for (const auto& s : list.lstm) add(s, {s.steps, s.batch, s.input, s.hidden, s.layers});
  expect(!names.empty(), "a list without shapes is an error");
  return names;
}

std::string edges_in(const std::string& path) {
  const workload::EdgeList edges = workload::read_edge_list(path);
  expect(!edges.src.empty() && edges.src.size() == edges.dst.size(), "each edge has two ends");
  std::string pairs;
  for (std::size_t i = 0; i < edges.src.size(); ++i) {
    const std::int64_t src = edges.src[i], dst = edges.dst[i];
    expect(src >= 0 && src < edges.src_nodes && dst >= 0 && dst < edges.dst_nodes,
           "nodes are in range");
    pairs += std::to_string(src) + ' ' + std::to_string(dst) + '\n';
  }
  return pairs;
}

std::string outcome_of(const std::string& contents) {
  sandbox().write("list", contents);
  const std::string path = sandbox().path("list");
  std::string outcome;
  for (const auto read : {shapes_in, edges_in}) {
    try {
      outcome += read(path);
    } catch (const workload::InputError& error) {
      const std::string_view message = error.what();
      expect(has(message, path) && message.size() < path.size() + 500 && !has(message, "\x1B"),
             "an error names the file, briefly and without escape codes", message);
      outcome += message;
    }
  }
  return outcome;
}

void check(const std::string& input) {
  const std::string plain = outcome_of(input);
  if (input.starts_with("\x1F\x8B")) return;
  const std::size_t cut = input.size() / 2;
  const std::string members = gzipped(input.substr(0, cut)) + gzipped(input.substr(cut));
  expect(outcome_of(members) == plain, "gzip changes nothing", plain);
}

}  // namespace
}  // namespace ky::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ky::fuzz::check(ky::fuzz::text_of(data, size));
  return 0;
}
