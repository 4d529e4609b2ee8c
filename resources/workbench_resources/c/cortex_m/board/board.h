/* A bare board: what starts a program on it, and semihosting, through which QEMU or a debugger lends it a console. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/* Asks the host for one of the operations of Arm's semihosting. With no debugger attached, a real core stops here. */
int board_host_call(int operation, const void *argument);
void board_print(const char *text);
void board_print_number(long number);
void board_exit(int status) __attribute__((noreturn));

/* A program that uses the SysTick timer's interrupt defines this. */
void board_on_tick(void);

/* The linker script gives these. The stack grows down from the end of RAM, toward the end of the variables. */
extern uint32_t board_variables_end[], board_stack_top[];

#endif
