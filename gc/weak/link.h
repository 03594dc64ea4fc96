/* Words that are cleared when an object goes. Both run in a pause, under the lock of the roots. */
#pragma once

/* Clears and ends the links to unmarked objects. */
void weft__links_clear(void);

/* Once finalizers have kept what they need: ends the links that lie in unmarked objects. */
void weft__links_forget_dead(void);
