/* Runs a function when a signal arrives, but outside the handler, on a thread of its own. */
#pragma once

/* Fails for a signal that cannot be listened for. */
int th_signal_thread_check(int signal_number);

/* A second call may name another signal. All signals share the last `callback`. */
int th_signal_thread_listen(int signal_number, void (*callback)(void));

/* Runs the callback here and now if a signal is waiting for it, or waits while it is being run. */
void th_signal_thread_flush(void);

/* The signal thread runs only while a thread that has called this does. Otherwise it would keep
 * alive a process whose own threads have all called pthread_exit(). */
void th_signal_thread_hold(void);

/* Reads "USR1", "SIGUSR1", "RTMIN+2" or a number. Returns the signal or -errno. */
int th_signal_parse(const char *text);
