! A user's Fortran program.
program consumer
    use, intrinsic :: iso_fortran_env, only: output_unit
    use tallyho
    implicit none

    call tallyho_begin("consumer")
    call tallyho_end("consumer")
    call tallyho_regions_write(output_unit, TALLYHO_FORMAT_JSON)
end program
