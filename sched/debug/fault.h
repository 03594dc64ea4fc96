/* What a crash report says of tasks. */
#pragma once

/* Installs the handlers of faults. Call it once. */
void weft__faults_watch(void);
