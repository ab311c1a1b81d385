// The one byte format of messages and stored placements: little-endian scalars, length-prefixed strings and lists.
//
//   Writer out;  out.put(NodeId{2}, std::string{"orders"});
//   Reader in{out.bytes()};  auto node = in.get<NodeId>();  auto name = in.get<std::string>();
//
// A struct takes part by listing its members: `static auto fields(auto& self) { return std::tie(self.a, self.b); }`.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace spindle::core {

static_assert(std::endian::native == std::endian::little);

struct MalformedMessage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept Record = requires(T& value) {
  T::fields(value);
};

class Writer {
 public:
  template <class... T>
  Writer& put(const T&... values) {
    (write(values), ...);
    return *this;
  }
  // Appends bytes without a length.
  void append(std::string_view raw) { bytes_.append(raw); }

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  std::string take() { return std::exchange(bytes_, {}); }
  void reserve(size_t size) { bytes_.reserve(size); }
  void clear() { bytes_.clear(); }

 private:
  template <Scalar T>
  void write(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void write(std::string_view text) {
    write(static_cast<uint32_t>(text.size()));
    append(text);
  }
  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }
  template <class T>
  void write(const std::vector<T>& values) {
    write(static_cast<uint32_t>(values.size()));
    for (const T& value : values) write(value);
  }
  template <Record T>
  void write(const T& record) {
    std::apply([this](const auto&... field) { (this->write(field), ...); }, T::fields(record));
  }

  std::string bytes_;
};

// Borrows its bytes, as do the string_views that it returns. Throws MalformedMessage instead of reading past the end.
class Reader {
 public:
  explicit Reader(std::string_view bytes = {}) : rest_(bytes) {}

  template <class T>
  T get() {
    T value{};
    read(value);
    return value;
  }
  std::string_view take(size_t size) {
    if (size > rest_.size()) throw MalformedMessage{"message ends early"};
    const std::string_view taken{rest_.data(), size};
    rest_.remove_prefix(size);
    return taken;
  }
  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  template <Scalar T>
  void read(T& value) {
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
  }
  void read(bool& value) { value = get<uint8_t>() != 0; }
  void read(std::string_view& text) { text = take(get<uint32_t>()); }
  void read(std::string& text) { text = get<std::string_view>(); }
  template <class T>
  void read(std::optional<T>& value) {
    if (get<bool>()) value = get<T>();
  }
  template <class T>
  void read(std::vector<T>& values) {
    const auto count = get<uint32_t>();
    if (count > rest_.size()) throw MalformedMessage{"list is longer than its message"};
    values.resize(count);
    for (T& value : values) read(value);
  }
  template <Record T>
  void read(T& record) {
    std::apply([this](auto&... field) { (this->read(field), ...); }, T::fields(record));
  }

  std::string_view rest_;
};

template <class... T>
std::string encode(const T&... values) {
  Writer out;
  return out.put(values...).take();
}

template <class T>
T decode(std::string_view bytes) {
  return Reader{bytes}.get<T>();
}

}  // namespace spindle::core
