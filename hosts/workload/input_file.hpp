// Reads a text file that the user names, plain or gzipped, and holds it to a limit. A pipe will do.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

struct gzFile_s;

namespace workload {

/// A mistake in what the user gave, with a message fit to show them.
class InputError : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

class InputFile {
 public:
  /// `max_mib` limits the file, and its text after decompression.
  InputFile(std::string path, std::int64_t max_mib);

  /// The next block of text, which lasts until the next call. Empty at the end.
  std::string_view read();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  void check_size(std::int64_t bytes) const;
  void check_trailer() const;
  [[noreturn]] void fail(const std::string& why) const;

  std::string path_;
  std::int64_t max_mib_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::int64_t bytes_given_ = 0;
  std::string block_ = std::string(16384, '\0');
};

}  // namespace workload
