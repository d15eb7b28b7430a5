#include "common/protocol/link_version.h"

#include <gtest/gtest.h>

#include "common/protocol/mpi_call.h"
#include "common/protocol/mpi_mailbox.h"
#include "common/protocol/rank_block.h"

namespace reprise {
namespace {

// Interceptors that know the mailbox with one slot accept exactly 1.
TEST(LinkVersion, TurnsAwayTheFirstInterceptors) { EXPECT_NE(kLinkVersion, 1); }

// If a figure here changes, raise kLayoutVersion too.
TEST(LinkVersion, GoesWithTheLayoutOfSharedMemory) {
  EXPECT_EQ(kLayoutVersion, 5);
  EXPECT_EQ(sizeof(mpi::Mailbox), 536887360);
  EXPECT_EQ(sizeof(mpi::Call), 144);
  EXPECT_EQ(sizeof(mpi::Answer), 40);
  EXPECT_EQ(sizeof(RankBlock), 112);
}

}  // namespace
}  // namespace reprise
