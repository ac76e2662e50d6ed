#include "list/key_list.h"
