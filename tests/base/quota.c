/* The limits of cgroups, read from a hierarchy in the test's folder. */
#include "tests/support/test.h"

#include "base/quota.h"

static void limit_group(const char *file, const char *text)
{
    sn_make_folder(cx, scratch("a/b"));
    write_text(file, text);
}

static int64_t limit_of(sn_resource resource, const char *group)
{
    return sn_cgroup_limit(resource, scratch("."), group);
}

TEST(the_word_max_is_no_limit)
{
    limit_group("a/b/cpu.max", "max 100000\n");
    limit_group("a/b/memory.max", "max\n");
    expect(limit_of(SN_CORES, "/a/b") == INT64_MAX);
    expect(limit_of(SN_BYTES, "/a/b") == INT64_MAX);
}

TEST(a_quota_of_two_and_a_half_cores_gives_two)
{
    limit_group("a/b/cpu.max", "max 100000\n");
    limit_group("a/cpu.max", "250000 100000\n");
    expect(limit_of(SN_CORES, "/a/b") == 2);
}

TEST(a_version_1_quota_of_half_a_core_gives_one)
{
    limit_group("a/cpu.max", "250000 100000\n");
    limit_group("cpu.cfs_quota_us", "50000\n");
    limit_group("cpu.cfs_period_us", "100000\n");
    expect(limit_of(SN_CORES, "/a/b") == 1);
}

TEST(the_tightest_memory_limit_of_the_cgroups_above_counts)
{
    limit_group("a/b/memory.max", "max\n");
    limit_group("a/memory.max", "3000\n");
    limit_group("memory.limit_in_bytes", "4000\n");
    expect(limit_of(SN_BYTES, "/a/b") == 3000);
    expect(limit_of(SN_BYTES, "/") == 4000);
}
