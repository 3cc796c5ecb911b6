"""How primitives move with their arguments, for bounds and for intervals."""

# For each argument: 1 if the result rises with it, -1 if it falls, 0 if it must be fixed.
DIRECTIONS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("as", "finite", "int_fit", "to_real", "to_integer", "to_units"), (1,)),
    **dict.fromkeys(("floor", "ceil", "trunc", "round_even", "round_away"), (1,)),
    **dict.fromkeys(("sqrt", "ln", "log10", "exp", "to_date", "to_timestamp"), (1,)),
    **dict.fromkeys(("date_trunc", "to_zone", "from_zone"), (1, 0)),
    **dict.fromkeys(("add", "int_add", "add_months", "add_microseconds"), (1, 1)),
    **dict.fromkeys(("sub", "int_sub", "microseconds_since"), (1, -1)),
}
PRODUCTS = ("mul", "int_mul")
QUOTIENTS = ("div", "int_div")
WHOLE_VALUED = ("floor", "ceil", "trunc", "round_even", "round_away", "to_real")

# These give NULL when, and except on overflow only when, an argument is NULL.
NULL_ONLY_FROM_NULL = {
    *(DIRECTIONS.keys() - {"sqrt", "ln", "log10"}),
    *(*PRODUCTS, "date_part", "abs", "lt", "le", "eq", "ne", "not"),
}
# These give NULL at least then.
STRICT = {*NULL_ONLY_FROM_NULL, *DIRECTIONS, *QUOTIENTS, "int_mod", "power"}
