#include "core/cluster/script.hpp"

#include <algorithm>

namespace spindle::core {
namespace {

// The position after the next `mark`, or the end.
size_t after(std::string_view text, std::string_view mark, size_t from) {
  const size_t found = text.find(mark, from);
  return found == std::string_view::npos ? text.size() : found + mark.size();
}

// The quote that opens `text`, if one does. A doubled quote reads as two quoted texts in a row, which is as good.
std::string_view opening_quote(std::string_view text) {
  if (text.front() == '\'' || text.front() == '"') return text.substr(0, 1);
  if (text.front() != '$') return {};
  const size_t end = text.find_first_not_of("_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 1);
  return end != std::string_view::npos && text[end] == '$' ? text.substr(0, end + 1) : std::string_view{};
}

size_t piece_length(std::string_view text) {
  size_t position = 0;
  while (position < text.size() && text[position] != ';') {
    const std::string_view quote = opening_quote(text.substr(position));
    position = quote.empty() ? position + 1 : after(text, quote, position + quote.size());
  }
  return std::min(position + 1, text.size());
}

}  // namespace

std::vector<std::string_view> split_script(std::string_view script) {
  std::vector<std::string_view> pieces;
  while (!script.empty()) {
    if (script.starts_with("--") || script.starts_with('\\')) {
      script.remove_prefix(after(script, "\n", 0));
    } else if (script.starts_with('\n') || script.starts_with(' ')) {
      script.remove_prefix(1);
    } else {
      pieces.push_back(script.substr(0, piece_length(script)));
      script.remove_prefix(pieces.back().size());
    }
  }
  return pieces;
}

}  // namespace spindle::core
