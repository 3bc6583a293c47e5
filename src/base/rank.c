#include "base/rank.h"

#include "base/text.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

/* Slurm numbers the steps that are not srun's, such as the shell of salloc, from here up. */
#define FIRST_SPECIAL_STEP 0xfffffff0U

static struct th_rank place;
static pid_t loaded_in;

static bool get_number(const char *name, uint32_t *number) {
    const char *text = name ? th_setting(name) : NULL;
    uint64_t wide;
    if (!text || !th_parse_number(text, &wide) || wide > UINT32_MAX)
        return false;
    *number = (uint32_t)wide;
    return true;
}

static bool take(const char *launcher, const char *rank_name, const char *size_name,
                 const char *job_id) {
    if (!get_number(rank_name, &place.rank))
        return false;
    if (!get_number(size_name, &place.size) || place.size <= place.rank)
        place.size = 0;
    place.launcher = launcher;
    snprintf(place.job_id, sizeof place.job_id, "%s", job_id ?: "");
    return true;
}

/* MPICH's Hydra, its relatives, and `srun --mpi=pmi2`. With -pmi-port Hydra gives no size. */
static bool take_pmi(void) {
    const char *job_id = th_setting("PMI_JOBID") ?: th_setting("SLURM_JOB_ID");
    return (th_setting("PMI_PORT") && take("pmi", "PMI_ID", NULL, job_id)) ||
           take("pmi", "PMI_RANK", "PMI_SIZE", job_id);
}

/* Under `srun --mpi=pmix`, Slurm's own variables say the same, and give the size too. */
static bool take_pmix(void) {
    const char *job_id = th_setting("PMIX_NAMESPACE");
    return !th_starts_with(job_id ?: "", "slurm.") && take("pmix", "PMIX_RANK", NULL, job_id);
}

/* `srun --mpi=cray_shasta` sets these too, and Slurm's own variables give the size as well. */
static bool take_pals(void) {
    return !strstr(th_setting("PALS_SPOOL_DIR") ?: "", "mpi_cray_shasta") &&
           take("pals", "PALS_RANKID", NULL, th_setting("PALS_APID"));
}

/* A batch script has SLURM_PROCID=0 and the whole job's SLURM_NTASKS, but no step. */
static bool take_slurm(void) {
    const char *job = th_setting("SLURM_JOB_ID");
    uint32_t step = 0, task = 0;
    bool has_step = get_number("SLURM_STEP_ID", &step) || get_number("SLURM_STEPID", &step);
    get_number("SLURM_PROCID", &task);
    if (step >= FIRST_SPECIAL_STEP || (job && !has_step && task == 0))
        return false;
    char job_id[64];
    snprintf(job_id, sizeof job_id, "%s.%u", job ?: "", step);
    return take("slurm", "SLURM_PROCID",
                th_setting("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
                job ? job_id : NULL);
}

/* Slurm comes last. In an allocation, mpirun starts its daemons with srun, and the ranks inherit
 * the daemons' task numbers. Flux can set the variables of PALS, and gives the size too. */
__attribute__((constructor(101))) static void find_place(void) {
    loaded_in = getpid();
    if (take("open-mpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
             th_setting("PMIX_NAMESPACE")) ||
        take_pmi() || take_pmix() || take("alps", "ALPS_APP_PE", NULL, th_setting("ALPS_APP_ID")) ||
        take("flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", th_setting("FLUX_JOB_ID")) || take_pals() ||
        take_slurm())
        place.started_at = time(NULL);
}

const struct th_rank *th_rank(void) {
    return place.launcher ? &place : NULL;
}

bool th_is_forked_child(void) {
    return getpid() != loaded_in;
}
