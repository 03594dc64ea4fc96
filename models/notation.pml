/* Notation that all the models share. */

/* A broken variant is chosen by an environment variable of its name, so all share one checker.
 * Spin takes a plain call for a side effect, hence the parentheses. */
#define broken(variant) c_expr { (getenv)(#variant) != NULL }
#define unless_broken(variant, statements) if :: !broken(variant) -> statements :: else fi

/* The name of the fault is a variable that stays false, so that the checker's report shows it. */
#define forbid(fault, condition) assert(fault || !(condition))

#define when(condition, statements) if :: condition -> statements :: else fi
#define or_else(condition, statements) if :: condition :: else -> statements fi
#define in_scenario(name, statements) when(scenario == name, statements)

/* A block, which `need` leaves early if its condition is false. */
#define block(statements) do :: statements; break od
#define need(condition) or_else(condition, break)
