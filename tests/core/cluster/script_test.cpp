#include "core/cluster/script.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace spindle::core {
namespace {

using testing::ElementsAre;

TEST(Script, LeavesOutCommentsAndPsqlCommands) {
  EXPECT_THAT(
      split_script("--\n-- it's a; dump\n\\restrict 1a'\n\nSET a = 1;\n\\connect x\nSET b = 2;\n\\unrestrict 1a"),
      ElementsAre("SET a = 1;", "SET b = 2;"));
}

TEST(Script, KeepsWhatIsQuoted) {
  for (const std::string_view statement : {"SELECT 'a;\n\\restrict ''b;';", "SELECT \"a;'\"\"\";",
                                           "SELECT $$;'\n\\x\n-- y$$;", "SELECT $_X$ $$; $1 $_X$;"}) {
    EXPECT_THAT(split_script(statement), ElementsAre(statement));
  }
}

TEST(Script, ParametersAreNotQuotes) {
  EXPECT_THAT(split_script("SELECT $1+$2; SELECT $1+$2;"), ElementsAre("SELECT $1+$2;", "SELECT $1+$2;"));
}

TEST(Script, KeepsAnUnfinishedEnd) { EXPECT_THAT(split_script("a; 'b;"), ElementsAre("a;", "'b;")); }

}  // namespace
}  // namespace spindle::core
