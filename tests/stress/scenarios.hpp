// What `stress_host` can act out. Each ends the process, with the reason, if anything is amiss.
#pragma once

namespace ky::test {

// crowds.cpp

/// `threads` threads make the process's first calls at once, of every operation in every way.
void first_calls(int threads);

/// `threads` threads repeat a few problems until kernels have taken turns on the calls of each.
/// No result may differ from the first by a bit.
void turns(int threads);

/// Forks `count` times while other threads tune every operation.
void forks(int count);

/// Tunes `count` problems of an endless list, from the `first` on. All processes have the same
/// list.
void tune(int first, int count);

/// Tunes that list, and is killed half way through writing its second file.
void die_in_write(int first);

/// Tunes that list, and is killed while it has the turn to tune.
void die_in_race(int first);

// endurance.cpp

/// Repeats one mixture of calls until there have been `count`, and must end as large as it began.
void mixed_calls(int count);

/// Fills the tables with classes, and must not grow with `count` more shapes.
void varied_shapes(int count);

}  // namespace ky::test
