! The cases of fortran.sh. The argument names one.
program regions
    use, intrinsic :: ieee_arithmetic
    use, intrinsic :: iso_c_binding, only: c_long, c_null_char
    use, intrinsic :: iso_fortran_env
    use tallyho
    implicit none

    interface
        integer(c_long) function allocations() bind(c)
            import :: c_long
        end function
    end interface
    character(16) :: which

    call get_command_argument(1, which)
    select case (which)
    case ("names")
        call names()
    case ("work")
        call work()
    case ("bad-work")
        call bad_work()
    case ("threads")
        call threads()
    case ("allocations")
        call count_allocations()
    case ("counts")
        call counts()
    case ("reports")
        call reports()
    case ("failures")
        call failures()
    case default
        error stop "no such case"
    end select

contains

    subroutine names()
        character(5000) :: padded
        integer :: length

        padded = "solve"
        call tallyho_begin(padded)
        call tallyho_end("solve")
        call tallyho_begin("solve ")
        call tallyho_end("solve" // c_null_char)
        padded = "solver"
        call tallyho_begin(padded(:5))
        call tallyho_end(padded(:5))
        do length = 1022, 1025
            padded = repeat("x", length)
            call tallyho_begin(padded)
            call tallyho_end(padded(:length))
        end do
    end subroutine

    subroutine counts()
        call tallyho_begin("first")
        call tallyho_end("first")
        call tallyho_begin("later")
        call tallyho_work(1, 2)
        call tallyho_end("later")
    end subroutine

    subroutine work()
        call tallyho_begin("mixed")
        call tallyho_work(1_int32, 5000000000_int64)
        call tallyho_work(2d10, 2.6_real32)
        call tallyho_work(bytes=0, flops=300, precision=TALLYHO_PRECISION_SINGLE, threads=2)
        call tallyho_end("mixed")
    end subroutine

    subroutine bad_work()
        integer :: stat(6)

        call tallyho_begin("bad")
        call tallyho_work(7, 7)
        call tallyho_work(1, -8, stat=stat(1))
        call tallyho_work(ieee_value(1d0, ieee_quiet_nan), 8, stat=stat(2))
        call tallyho_work(1d19, 8, stat=stat(3))
        call tallyho_work("1", 8, stat=stat(4))
        call tallyho_work(1, 8, precision=8, stat=stat(5))
        call tallyho_work(1, 8, threads=-1, stat=stat(6))
        call tallyho_work(-1, 8)
        call tallyho_work(-1d0, 8)
        call tallyho_end("bad")
        print "(*(i0, :, 1x))", stat
    end subroutine

    subroutine threads()
        character(8), parameter :: turns(0:2) = [character(8) :: "a", "bb", "cccccccc"]
        integer :: i

        !$omp parallel do num_threads(4) schedule(static)
        do i = 1, 120000
            call tallyho_begin(turns(mod(i, 3)))
            call tallyho_work(2, 8)
            call tallyho_end(turns(mod(i, 3)))
        end do
    end subroutine

    ! The first round sets things up. trim() shows that allocations are seen.
    subroutine count_allocations()
        character(40) :: name = "loop"
        integer(c_long) :: counts(3)
        integer :: round, i

        do round = 1, 2
            do i = 1, 1000
                call tallyho_begin(name)
                call tallyho_work(2d0, 8)
                call tallyho_end(name)
            end do
            counts(round) = allocations()
        end do
        call tallyho_begin(trim(name) // "!")
        counts(3) = allocations()
        call tallyho_end("loop!")
        print "(i0, 1x, l1)", counts(2) - counts(1), counts(3) > counts(2)
    end subroutine

    subroutine reports()
        character(40) :: events = "page-faults", path = "saved.json"
        integer :: unit

        call tallyho_regions_add_events(events)
        call tallyho_begin("warm-up")
        call tallyho_end("warm-up")
        call tallyho_regions_clear()
        call tallyho_begin("kept")
        call tallyho_end("kept")
        call tallyho_regions_save(path)
        open (newunit=unit, file="written.json")
        call tallyho_regions_write(unit, TALLYHO_FORMAT_JSON)
        close (unit)
        print "(a)", "before"
        call tallyho_regions_write(output_unit)
        call tallyho_regions_write(output_unit, TALLYHO_FORMAT_CSV)
        call tallyho_regions_write(output_unit, TALLYHO_FORMAT_MARKDOWN)
        print "(a)", "after"
    end subroutine

    subroutine failures()
        character(200) :: message
        integer :: stat, unit

        message = "untouched"
        call tallyho_begin("open", stat, message)
        print "(i0, 1x, a)", stat, trim(message)
        call tallyho_end("other  ", stat, message)
        print "(i0, 1x, a)", stat, trim(message)
        call tallyho_regions_add_events("page-faults", stat)
        print "(i0)", stat
        open (newunit=unit, file="/dev/null", action="read")
        call tallyho_regions_write(unit, stat=stat)
        print "(i0)", stat
        call tallyho_regions_save("missing/run.json")
        call tallyho_end("open")
    end subroutine

end program
