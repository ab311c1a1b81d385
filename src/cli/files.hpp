#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cli/account.hpp"

namespace spindle::cli {

namespace fs = std::filesystem;

// An open file, closed on destruction and on exec. A file that it creates is private to the caller.
class File {
 public:
  File(const fs::path& path, int open_flags);
  // A file without a name, to feed a program or to catch its output.
  static File temporary();
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  void give_to(const Account& owner) const;
  void write(std::string_view text) const;
  void rewind() const;
  std::string read_from(off_t offset) const;

 private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  std::string name_;
};

// The file's content; empty if it is missing or unreadable.
std::string read_if_present(const fs::path& path);

// Replaces the file atomically and durably. Only `owner` can read it.
void write_private_file(const fs::path& path, std::string_view text, const Account& owner);

// Where a file or directory is assembled before a rename makes it appear at `path`, complete.
fs::path staging_path(const fs::path& path);

}  // namespace spindle::cli
