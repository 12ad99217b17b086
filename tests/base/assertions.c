/* The comparison under every numerical test. */
#include "tests/support/test.h"

TEST(nothing_is_near_to_nan_and_only_infinity_to_infinity)
{
    const struct {
        const char *name;
        double a, b, tolerance;
        bool near;
    } cases[] = {
        {"within the tolerance", 1, 1.05, 0.1, true},
        {"beyond the tolerance", 1, 1.2, 0.1, false},
        {"equal infinities", INFINITY, INFINITY, 0, true},
        {"NaN first", NAN, 1, 1e9, false},
        {"NaN second", 1, NAN, 1e9, false},
        {"two NaNs", NAN, NAN, INFINITY, false},
        {"infinity and a number", INFINITY, 1, INFINITY, false},
        {"opposite infinities", INFINITY, -INFINITY, INFINITY, false},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        if (is_near(cases[i].a, cases[i].b, cases[i].tolerance) != cases[i].near)
            FAIL("%s: judged wrongly", cases[i].name);
    }
}
