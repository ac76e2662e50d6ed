#include "stats/ranking.h"
