#include "cli/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>

#include "cli/failure.hpp"

namespace spindle::cli {

File::File(const fs::path& path, int open_flags)
    : File(checked(open(path.c_str(), open_flags | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR), "open " + path.string()),
           path.string()) {}

File File::temporary() {
  return {checked(memfd_create("spindle", MFD_CLOEXEC), "create a temporary file"), "a temporary file"};
}

File::~File() { close(descriptor_); }

void File::give_to(const Account& owner) const {
  checked(fchown(descriptor_, owner.uid, owner.gid), fmt::format("give {} to user \"{}\"", name_, owner.name));
}

void File::write(std::string_view text) const {
  while (!text.empty()) {
    text.remove_prefix(checked(static_cast<int>(::write(descriptor_, text.data(), text.size())), "write " + name_));
  }
}

void File::rewind() const { checked(static_cast<int>(lseek(descriptor_, 0, SEEK_SET)), "rewind " + name_); }

std::string File::read_from(off_t offset) const {
  std::string text;
  std::array<char, 4096> block{};
  while (const int size =
             checked(static_cast<int>(pread(descriptor_, block.data(), block.size(), offset)), "read " + name_)) {
    text.append(block.data(), size);
    offset += size;
  }
  return text;
}

std::string read_if_present(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void write_private_file(const fs::path& path, std::string_view text, const Account& owner) {
  const File file(staging_path(path), O_WRONLY | O_CREAT | O_TRUNC);
  file.give_to(owner);
  file.write(text);
  checked(fsync(file.descriptor()), "write " + path.string());
  fs::rename(staging_path(path), path);
}

fs::path staging_path(const fs::path& path) { return path.string() + ".new"; }

}  // namespace spindle::cli
