! tallyho's regions, for Fortran 2008. A compiled module suits only one compiler, so compile this
! file with your program, and link with libtallyho:
!
!     gfortran $(pkg-config --variable=fortran_source tallyho) app.f90 $(pkg-config --libs tallyho)
!
! In CMake, link tallyho::fortran.
!
! Trailing blanks are no part of a name or a path. `stat` is set to 0 or -errno, and after a failure
! `errmsg` has the cause in words. No failure stops the program. All calls are thread-safe: they are
! recursive, which keeps their variables on the stack whatever the compiler's options.
module tallyho
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit, int32, int64, real32, real64
    implicit none
    private

    public :: tallyho_begin, tallyho_end, tallyho_work
    public :: tallyho_regions_add_events, tallyho_regions_write, tallyho_regions_save
    public :: tallyho_regions_clear

    integer, parameter, public :: TALLYHO_PRECISION_DOUBLE = 0, TALLYHO_PRECISION_SINGLE = 1
    integer, parameter, public :: TALLYHO_FORMAT_TABLE = 0, TALLYHO_FORMAT_JSON = 1, &
                                  TALLYHO_FORMAT_CSV = 2, TALLYHO_FORMAT_MARKDOWN = 3

    integer(c_int), parameter :: EIO = 5, ENOMEM = 12, EINVAL = 22

    ! A name of up to this length is copied on the stack.
    integer, parameter :: SHORT_NAME = 1023

    ! Work is declared in loops, so only its first failure is printed.
    logical, save :: has_refused_work = .false.

    logical, save :: are_probes_excluded = .false.

    interface
        integer(c_int) function c_begin(name) bind(c, name="tallyho_region_begin")
            import :: c_char, c_int
            character(kind=c_char), intent(in) :: name(*)
        end function
        integer(c_int) function c_end(name) bind(c, name="tallyho_region_end")
            import :: c_char, c_int
            character(kind=c_char), intent(in) :: name(*)
        end function
        integer(c_int) function c_work(flops, bytes, precision, threads) &
            bind(c, name="tallyho_region_work_as")
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: flops, bytes
            integer(c_int), value :: precision, threads
        end function
        integer(c_int) function c_add_events(events) bind(c, name="tallyho_regions_add_events")
            import :: c_char, c_int
            character(kind=c_char), intent(in) :: events(*)
        end function
        integer(c_int) function c_write(stream, format) bind(c, name="tallyho_regions_write")
            import :: c_int, c_ptr
            type(c_ptr), value :: stream
            integer(c_int), value :: format
        end function
        integer(c_int) function c_save(path) bind(c, name="tallyho_regions_save")
            import :: c_char, c_int
            character(kind=c_char), intent(in) :: path(*)
        end function
        integer(c_int) function c_clear() bind(c, name="tallyho_regions_clear")
            import :: c_int
        end function
        integer(c_int) function c_exclude(address) bind(c, name="tallyho_exclude_function")
            import :: c_funptr, c_int
            type(c_funptr), value :: address
        end function
        type(c_ptr) function c_error() bind(c, name="tallyho_error")
            import :: c_ptr
        end function

        type(c_ptr) function c_open_memstream(text, length) bind(c, name="open_memstream")
            import :: c_ptr
            type(c_ptr), value :: text, length
        end function
        integer(c_int) function c_fclose(stream) bind(c, name="fclose")
            import :: c_int, c_ptr
            type(c_ptr), value :: stream
        end function
        integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
            import :: c_ptr, c_size_t
            type(c_ptr), value :: text
        end function
        subroutine c_copy_bits(bits, number, bytes) bind(c, name="memcpy")
            import :: c_double, c_int64_t, c_size_t
            integer(c_int64_t), intent(out) :: bits
            real(c_double), intent(in) :: number
            integer(c_size_t), value :: bytes
        end subroutine
        subroutine c_free(memory) bind(c, name="free")
            import :: c_ptr
            type(c_ptr), value :: memory
        end subroutine
    end interface

contains

    ! This and tallyho_end print nothing, since the result itself warns of their failures.
    recursive subroutine tallyho_begin(name, stat, errmsg)
        character(*), intent(in) :: name
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(SHORT_NAME + 1, c_char) :: copy
        integer(c_int) :: status

        if (.not. are_probes_excluded) call exclude_probes()
        if (fits(name, copy)) then
            status = c_begin(copy)
        else
            status = c_begin(trim(name) // c_null_char)
        end if
        if (present(stat)) stat = status
        if (status /= 0 .and. present(errmsg)) call fail(status, errmsg=errmsg, is_quiet=.true.)
    end subroutine

    recursive subroutine tallyho_end(name, stat, errmsg)
        character(*), intent(in) :: name
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(SHORT_NAME + 1, c_char) :: copy
        integer(c_int) :: status

        if (fits(name, copy)) then
            status = c_end(copy)
        else
            status = c_end(trim(name) // c_null_char)
        end if
        if (present(stat)) stat = status
        if (status /= 0 .and. present(errmsg)) call fail(status, errmsg=errmsg, is_quiet=.true.)
    end subroutine

    ! Declares work done in the innermost region. `flops` and `bytes` are integers or reals, of 4 or
    ! 8 bytes. `precision` and `threads` choose the peak, as in tallyho_region_work_as(3).
    recursive subroutine tallyho_work(flops, bytes, precision, threads, stat, errmsg)
        class(*), intent(in) :: flops, bytes
        integer, intent(in), optional :: precision, threads
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_int64_t) :: flop_count, byte_count
        integer(c_int) :: c_precision, c_threads, status

        flop_count = count_of(flops)
        byte_count = count_of(bytes)
        c_precision = TALLYHO_PRECISION_DOUBLE
        if (present(precision)) c_precision = int(precision, c_int)
        c_threads = 1
        if (present(threads)) c_threads = int(threads, c_int)

        if (flop_count < 0 .or. byte_count < 0 .or. c_threads < 0) then
            call fail(-EINVAL, stat, errmsg, has_refused_work, "work was left out: flops, bytes &
                &and threads must be numbers from 0 to 2**63 - 1; if a product of default &
                &integers overflowed, write it as in 2d0 * n * n")
        else
            status = c_work(flop_count, byte_count, c_precision, c_threads)
            if (present(stat)) stat = status
            if (status == 0) return
            call fail(status, stat, errmsg, has_refused_work)
        end if
        if (.not. present(stat)) has_refused_work = .true.
    end subroutine

    ! Counts these events in every region. It must come before the first one.
    recursive subroutine tallyho_regions_add_events(events, stat, errmsg)
        character(*), intent(in) :: events
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call finish(c_add_events(trim(events) // c_null_char), stat, errmsg)
    end subroutine

    ! Writes the figures so far to a formatted unit, by default as a table.
    recursive subroutine tallyho_regions_write(unit, format, stat, errmsg)
        integer, intent(in) :: unit
        integer, intent(in), optional :: format
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr), target, volatile :: text ! the stream sets these two until it is closed
        integer(c_size_t), target, volatile :: length
        type(c_ptr) :: stream
        integer(c_int) :: c_format, status
        character(:), allocatable :: lines

        c_format = TALLYHO_FORMAT_TABLE
        if (present(format)) c_format = int(format, c_int)
        stream = c_open_memstream(c_loc(text), c_loc(length))
        if (.not. c_associated(stream)) then
            call fail(-ENOMEM, stat, errmsg, cause="out of memory")
            return
        end if
        status = c_write(stream, c_format)
        if (c_fclose(stream) /= 0 .or. .not. c_associated(text)) then
            call fail(-ENOMEM, stat, errmsg, cause="out of memory")
        else if (status /= 0) then
            call fail(status, stat, errmsg)
        else
            call copy_from_c(text, lines)
            call write_lines(unit, lines, stat, errmsg)
        end if
        call c_free(text)
    end subroutine

    ! Saves a result file for `tallyho report`. It appears whole or not at all.
    recursive subroutine tallyho_regions_save(path, stat, errmsg)
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call finish(c_save(trim(path) // c_null_char), stat, errmsg)
    end subroutine

    ! Forgets the figures of all threads. Open regions stay open and count from now.
    recursive subroutine tallyho_regions_clear(stat, errmsg)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call finish(c_clear(), stat, errmsg)
    end subroutine

    ! Keeps them out of translated counts. In Fortran 2008, c_funloc() takes only what C can call.
    recursive subroutine exclude_probes()
        type :: probes
            procedure(tallyho_begin), pointer, nopass :: begin, end
            procedure(tallyho_work), pointer, nopass :: work
        end type
        type(probes) :: pointers
        type(c_funptr) :: addresses(3)
        integer :: i, ignored

        pointers%begin => tallyho_begin
        pointers%end => tallyho_end
        pointers%work => tallyho_work
        addresses = transfer(pointers, addresses)
        do i = 1, size(addresses)
            ignored = c_exclude(addresses(i))
        end do
        are_probes_excluded = .true.
    end subroutine

    ! Makes a C string of a short name. trim() and // would allocate.
    recursive logical function fits(name, copy)
        character(*), intent(in) :: name
        character(SHORT_NAME + 1, c_char), intent(out) :: copy
        integer :: length

        length = len_trim(name)
        fits = length <= SHORT_NAME
        if (.not. fits) return
        copy(:length) = name(:length)
        copy(length + 1:length + 1) = c_null_char
    end function

    ! Negative for anything that is no count.
    recursive integer(c_int64_t) function count_of(number)
        class(*), intent(in) :: number

        select type (number)
        type is (integer(int32))
            count_of = number
        type is (integer(int64))
            count_of = number
        type is (real(real32))
            count_of = rounded(real(number, real64))
        type is (real(real64))
            count_of = rounded(number)
        class default
            count_of = -1
        end select
    end function

    ! Compares bits, which are in the order of the values, since comparing a NaN may trap.
    recursive integer(int64) function rounded(number)
        real(real64), intent(in) :: number
        integer(int64), parameter :: TOO_LARGE = transfer(2.0_real64**63, 0_int64)
        integer(int64) :: bits

        call c_copy_bits(bits, abs(number), c_sizeof(bits)) ! Flang's transfer() allocates
        rounded = -1
        if (bits < TOO_LARGE) rounded = nint(number, int64)
    end function

    recursive subroutine copy_from_c(address, text)
        type(c_ptr), intent(in) :: address
        character(:), allocatable, intent(out) :: text
        character(kind=c_char), pointer :: letters(:)
        integer :: i

        call c_f_pointer(address, letters, [c_strlen(address)])
        allocate (character(size(letters)) :: text)
        do i = 1, size(letters)
            text(i:i) = letters(i)
        end do
    end subroutine

    recursive subroutine write_lines(unit, text, stat, errmsg)
        integer, intent(in) :: unit
        character(*), intent(in) :: text
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(256) :: message
        integer :: start, length, status

        start = 1
        status = 0
        do while (start <= len(text) .and. status == 0)
            length = index(text(start:), c_new_line) - 1
            if (length < 0) length = len(text) - start + 1
            write (unit, "(a)", iostat=status, iomsg=message) text(start:start + length - 1)
            start = start + length + 1
        end do
        if (present(stat)) stat = 0
        if (status /= 0) &
            call fail(-EIO, stat, errmsg, cause="cannot write the regions: " // trim(message))
    end subroutine

    recursive subroutine finish(status, stat, errmsg)
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (present(stat)) stat = 0
        if (status /= 0) call fail(status, stat, errmsg)
    end subroutine

    ! Hands a failure to the caller, or prints it for one who gave no `stat`. The default `cause` is
    ! the library's.
    recursive subroutine fail(status, stat, errmsg, is_quiet, cause)
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        logical, intent(in), optional :: is_quiet
        character(*), intent(in), optional :: cause
        character(:), allocatable :: words
        integer :: ignored

        if (present(cause)) then
            allocate (words, source=cause)
        else
            call copy_from_c(c_error(), words)
        end if
        if (present(errmsg)) errmsg = words
        if (present(stat)) then
            stat = status
            return
        end if
        if (present(is_quiet)) then
            if (is_quiet) return
        end if
        write (error_unit, "(2a)", iostat=ignored) "tallyho: ", words
    end subroutine

end module tallyho
