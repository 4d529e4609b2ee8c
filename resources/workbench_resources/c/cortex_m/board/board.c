/* The vector table and the reset handler. A vendor's SDK has its own, which take the place of this file. */
#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xe000ed88u)
#define CONFIGURATION REGISTER(0xe000ed14u)

enum { WRITE_TEXT = 0x04, EXIT_WITH_STATUS = 0x20, APPLICATION_EXIT = 0x20026 };

extern uint32_t board_data_image[], board_data_start[], board_data_end[];
int main(void);
void board_reset(void);

int board_host_call(int operation, const void *argument) {
  register int result __asm__("r0") = operation;
  register const void *block __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
  return result;
}

void board_print(const char *text) { board_host_call(WRITE_TEXT, text); }

void board_print_number(long number) {
  char digits[12], *first = digits + sizeof digits;
  unsigned long left = number < 0 ? 0 - (unsigned long)number : (unsigned long)number;
  *--first = 0;
  do *--first = (char)('0' + left % 10);
  while (left /= 10);
  if (number < 0) *--first = '-';
  board_print(first);
}

void board_exit(int status) {
  const int block[] = {APPLICATION_EXIT, status};
  for (;;) board_host_call(EXIT_WITH_STATUS, block);
}

static void on_fault(void) {
  board_print("The processor has faulted.\n");
  board_exit(1);
}

void board_on_tick(void) __attribute__((weak, alias("on_fault")));

void board_reset(void) {
  const uint32_t *from = board_data_image;
  volatile uint32_t *to = board_data_start;
  COPROCESSOR_ACCESS |= 0xfu << 20; /* The FPU and Helium are off after a reset. */
#ifdef __ARM_FEATURE_MVE
  CONFIGURATION |= 1u << 19; /* So is the cache that makes a hardware loop's branch free. */
#endif
  __asm__ volatile("dsb\n isb" ::: "memory");
  while (to < board_data_end) *to++ = *from++;
  while (to < board_variables_end) *to++ = 0;
  board_exit(main());
}

static const struct {
  uint32_t *stack;
  void (*handlers[15])(void);
} vectors __attribute__((section(".vectors"), used)) = {
    board_stack_top,
    {board_reset, on_fault, on_fault, on_fault, on_fault, on_fault, on_fault, 0, 0, 0, on_fault, on_fault, 0, on_fault,
     board_on_tick}};
