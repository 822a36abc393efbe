#include "workload/input_file.hpp"

#include <zlib.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

namespace workload {

namespace fs = std::filesystem;

InputFile::InputFile(std::string path, std::int64_t max_mib)
    : path_(std::move(path)), max_mib_(max_mib), file_(gzopen(path_.c_str(), "rb"), gzclose) {
  if (!file_) {
    throw InputError("cannot open " + path_ + ": " + std::generic_category().message(errno));
  }
  if (fs::is_regular_file(path_)) check_size(static_cast<std::int64_t>(fs::file_size(path_)));
}

std::string_view InputFile::read() {
  const int count = gzread(file_.get(), block_.data(), block_.size());
  int status = Z_OK;  // data that is cut short shows only here
  const char* const path_and_reason = gzerror(file_.get(), &status);
  if (status != Z_OK) throw InputError(std::string("cannot read ") + path_and_reason);
  check_size(bytes_given_ += count);
  if (count == 0 && gzdirect(file_.get()) == 0 && fs::is_regular_file(path_)) check_trailer();

  const std::string_view text(block_.data(), count);
  if (text.find('\0') != std::string_view::npos) {
    fail(
        "this is not a text file in UTF-8; save a workbook as CSV, and convert UTF-16 with "
        "`iconv -f UTF-16 -t UTF-8`");
  }
  return text;
}

void InputFile::check_size(std::int64_t bytes) const {
  if (bytes > max_mib_ << 20) fail("it is over the limit of " + std::to_string(max_mib_) + " MiB");
}

// gzread drops lines that were appended to gzip data. That data ends with its last member's size,
// and four bytes of text read as a size of 160 MiB or more.
void InputFile::check_trailer() const {
  std::uint32_t size = 0;
  std::ifstream(path_).seekg(-4, std::ios::end).read(reinterpret_cast<char*>(&size), 4);
  if (size > bytes_given_) fail("its gzip data is damaged: other bytes follow it");
}

void InputFile::fail(const std::string& why) const {
  throw InputError("cannot read " + path_ + ": " + why);
}

}  // namespace workload
