#include "core/base/wire.hpp"

#include "core/base/ids.hpp"
#include "core/property.hpp"

namespace spindle::core {
namespace {

struct Sample {
  NodeId node{};
  bool flag = false;
  int64_t number = 0;
  std::vector<std::optional<std::string>> texts;

  bool operator==(const Sample&) const = default;
  static auto fields(auto& self) { return std::tie(self.node, self.flag, self.number, self.texts); }
};

Sample any_sample() {
  Sample sample{NodeId{*rc::gen::arbitrary<uint32_t>()}, *rc::gen::arbitrary<bool>(), *rc::gen::arbitrary<int64_t>()};
  for (const std::string& text : *rc::gen::resize(8, rc::gen::arbitrary<std::vector<std::string>>())) {
    sample.texts.push_back(text.size() % 3 == 1 ? std::nullopt : std::optional{text});
  }
  return sample;
}

TEST(Wire, ScalarsAreLittleEndianAndTextsHaveALength) {
  EXPECT_EQ(encode(uint16_t{0x0102}, std::string{"a\0b", 3}), std::string("\2\1\3\0\0\0a\0b", 9));
}

TEST(Wire, RecordsComeBackAsTheyWere) {
  check_property([] {
    const Sample sample = any_sample();
    RC_ASSERT(decode<Sample>(encode(sample)) == sample);
  });
}

TEST(Wire, ValuesAreReadInOrderAndRawBytesFollow) {
  Writer out;
  out.put(7, std::string{"seven"}).append("rest");
  Reader in{out.bytes()};
  EXPECT_EQ(in.get<int>(), 7);
  EXPECT_EQ(in.get<std::string_view>(), "seven");
  EXPECT_FALSE(in.done());
  EXPECT_EQ(in.take(4), "rest");
  EXPECT_TRUE(in.done());
}

TEST(Wire, EveryTruncationIsRefused) {
  check_property(
      [] {
        const std::string bytes = encode(any_sample());
        for (size_t size = 0; size < bytes.size(); ++size) {
          RC_ASSERT_THROWS_AS(decode<Sample>(std::string_view{bytes}.substr(0, size)), MalformedMessage);
        }
      },
      20);
}

TEST(Wire, AHugeCountIsRefusedBeforeAllocating) {
  EXPECT_THROW(decode<std::vector<std::string>>(encode(uint32_t{0xFFFFFFFF})), MalformedMessage);
}

}  // namespace
}  // namespace spindle::core
