/* All that qemu's mps2-an386 has. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 4M
  RAM : ORIGIN = 0x20000000, LENGTH = 4M
}
