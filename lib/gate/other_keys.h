#include "gate/room.h"
