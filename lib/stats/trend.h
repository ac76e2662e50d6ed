#include "stats/formulas.h"
