/* Dictionaries. */
#include "tests/support/test.h"

/* "k.0" to "k.999", each with its number, but for the text under "k.5". */
static sn_dict *numbered(void)
{
    sn_dict *dict = sn_dict_new(cx);
    for (int i = 0; i < 1000; i++)
        sn_dict_set_int(cx, dict, sn_format(cx, "k.%d", i), i);
    sn_dict_set_text(cx, dict, "k.5", "five");
    return dict;
}

TEST(setting_a_name_again_adds_no_entry)
{
    expect(sn_dict_count(numbered()) == 1000);
}

TEST(an_integer_can_be_read_as_a_real)
{
    expect(sn_dict_real(cx, numbered(), "k.999") == 999);
}

TEST(the_entries_under_a_prefix_lose_it_and_keep_their_order)
{
    sn_dict *nines = sn_dict_under(cx, numbered(), "k.9");
    assert_string_equal(sn_dict_name(nines, 0), "");
    assert_string_equal(sn_dict_name(nines, 1), "0");
}

TEST(reading_an_entry_as_another_kind_is_an_error)
{
    sn_dict_int(cx, numbered(), "k.5");
    expect_error(SN_ERR_ARGUMENT, "\"k.5\" is text, but must be an integer");
}

TEST(reading_a_missing_entry_is_an_error)
{
    sn_dict_tensor(cx, numbered(), "other");
    expect_error(SN_ERR_ARGUMENT, "\"other\" is missing");
}
