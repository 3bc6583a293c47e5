! Calls PAPI from Fortran, and prints what it gets.
#include "fpapi.h"
      program bindings
      implicit none
      integer check, set, code, count, flags, domain, codes(1)
      integer*8 values(1), sizes(PAPIF_DMEM_MAXVAL), bounds(6)
      character(40) name, label, note
      character(4) short
      character(200) text

      check = PAPI_VER_CURRENT
      call PAPIF_library_init(check)
      print '(a,l1)', 'started ', check .eq. PAPI_VER_CURRENT

      call PAPIF_event_code_to_name(PAPI_TOT_INS, name, check)
      call PAPIF_event_code_to_name(PAPI_L1_DCM, short, check)
      print '(5a)', '[', name(1:14), '][', short, ']'
      call PAPIF_get_event_info(PAPI_TOT_CYC, name, text, label, count,
     &                          note, flags, check)
      print '(3a,i0)', 'info ', trim(name), ' ', check
      call PAPIF_get_exe_info(text, name, bounds(1), bounds(2),
     &     bounds(3), bounds(4), bounds(5), bounds(6), check)
      print '(3a,l1)', 'program ', trim(name), ' ',
     &     bounds(1) .lt. bounds(2)
      call PAPIF_get_dmem_info(sizes, check)
      print '(a,l1)', 'pages ', sizes(PAPIF_DMEM_PAGESIZE) .ge. 4096

      set = PAPI_NULL
      name = 'perf::TASK-CLOCK'
      call PAPIF_create_eventset(set, check)
      call PAPIF_add_named_event(set, name, check)
      call PAPIF_num_events(set, count)
      call PAPIF_get_domain(set, domain, PAPI_DOMAIN, check)
      print '(a,i0,1x,l1)', 'set ', count, domain .eq. PAPI_DOM_USER
      call PAPIF_start(set, check)
      call PAPIF_stop(set, values, check)
      print '(a,i0,1x,l1)', 'counted ', check, values(1) .gt. 0
      call PAPIF_stop(set, values, check)
      print '(a,l1)', 'refused ', check .eq. PAPI_ENOTRUN

      call PAPIF_event_name_to_code(name, code, check)
      codes(1) = code
      call PAPIF_start_counters(codes, 1, check)
      call PAPIF_stop_counters(values, 1, check)
      print '(a,i0)', 'removed ', check

      name = 'a region'
      call PAPIF_hl_region_begin(name, check)
      call PAPIF_hl_region_end('a region', check)
      print '(a,i0)', 'region ', check
      end
