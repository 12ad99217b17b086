/* The limits of cgroups, read from a hierarchy in the test's folder. */
#include "tests/support/rows.h"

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

TEST(memory_high_counts_as_a_limit)
{
    limit_group("a/memory.max", "3000\n");
    limit_group("a/memory.high", "2000\n");
    expect(limit_of(SN_BYTES, "/a/b") == 2000);
}

static const struct {
    const char *name;
    const char *limit_file;
    const char *statistics;
    int64_t free_bytes;
} holdings[] = {
    {.name = "version 2",
     .limit_file = "a/memory.max",
     .statistics = "anon 1000\nfile 1900\nanon_thp 500\nshmem 200\n",
     .free_bytes = 1800},
    {.name = "version 1, with groups below",
     .limit_file = "a/memory.limit_in_bytes",
     .statistics = "rss 10\nshmem 2\ntotal_cache 1900\ntotal_rss 1000\ntotal_shmem 200\n",
     .free_bytes = 1800},
    {.name = "more than the limit",
     .limit_file = "a/memory.high",
     .statistics = "anon 3500\n",
     .free_bytes = 0},
};

TEST_ROWS(what_a_group_holds_is_not_free_but_its_page_cache_is, holdings)
{
    limit_group(row->limit_file, "3000\n");
    limit_group("a/memory.stat", row->statistics);
    expect(limit_of(SN_FREE_BYTES, "/a/b") == row->free_bytes);
}

static const struct {
    const char *name;
    const char *membership;
    const char *folder;
    int64_t cores;
} memberships[] = {
    {.name = "cpu first", .membership = "4:cpu,cpuacct:/g\n", .folder = "cpu/g", .cores = 3},
    {.name = "cpu last", .membership = "4:cpuacct,cpu:/g\n", .folder = "cpu/g", .cores = 3},
    {.name = "a mount with both names",
     .membership = "5:memory:/\n4:cpuacct,cpu:/g\n",
     .folder = "cpuacct,cpu/g",
     .cores = 3},
    {.name = "cpuset is another",
     .membership = "4:cpuset:/g\n",
     .folder = "cpu/g",
     .cores = INT64_MAX},
    {.name = "version 2", .membership = "0::/g\n", .folder = "g", .cores = 3},
};

TEST_ROWS(the_cpu_controller_is_found_however_it_is_listed, memberships)
{
    sn_make_folder(cx, scratch(row->folder));
    write_text(sn_path(cx, row->folder, "cpu.cfs_quota_us"), "300000\n");
    write_text(sn_path(cx, row->folder, "cpu.cfs_period_us"), "100000\n");
    expect(sn_membership_limit(SN_CORES, scratch("."), row->membership) == row->cores);
}
