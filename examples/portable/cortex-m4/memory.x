/* A small board. Linking fails if the program outgrows it, and the stack has what the workspace leaves of the RAM. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 128K
  RAM : ORIGIN = 0x20000000, LENGTH = 32K
}
