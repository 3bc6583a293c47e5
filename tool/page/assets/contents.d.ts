// What ../contents.c puts in the page. docs/results.md, diff.md and mpi.md explain most fields.

/** An integer past 2^53 is a string of its digits. */
type Amount = number | string;
/** null is unavailable, and undefined does not apply. */
type Maybe = Amount | null | undefined;
type ByName<T> = Record<string, T>;
type Child = Node | string | null | undefined | false | Child[];

interface Origin {
    source: string;
    unit?: string;
    coverage?: number;
    under_translation?: boolean;
    reason?: string;
    note?: string;
    /** Of an unavailable figure, the count of what was translated. */
    partial?: Amount;
}

interface Figure extends Origin {
    value: Amount | null;
    /** In a benchmark, the values that the median is from. */
    runs?: Amount[];
    /** In a diff, for a figure from a profile. */
    samples?: Amount;
}

interface Counted {
    counts?: ByName<Figure>;
    metrics?: ByName<Figure>;
}

interface Ending {
    exit_status?: number;
    signal?: string;
}

interface Spread {
    sum?: Amount;
    min: Amount;
    mean: Amount;
    max: Amount;
    min_rank?: number;
    max_rank?: number;
    imbalance?: number;
}

interface Spreads {
    count: number;
    calls?: Spread;
    counts?: ByName<Spread>;
    exclusive?: ByName<Spread>;
}

interface Rank extends Ending {
    rank: number;
    host?: string;
    wall_ns?: Amount;
    regions_ns?: Amount;
}

interface Ranks extends Spreads {
    hosts?: number;
    slowest?: {rank: number, host?: string, by: string, time_ns?: Spread};
    each?: Rank[];
}

/** A region, or its part on one thread or in one class of sizes. */
interface Region extends Counted {
    name: string;
    depth?: number;
    calls?: Amount;
    open?: number;
    share?: number;
    inclusive_share?: number;
    exclusive?: ByName<Figure>;
    call_ns?: ByName<Amount>;
    roofline?: {precision?: string, cores?: number, verdict?: string, level?: string};
    sizes?: SizeClass[];
    threads?: Thread[];
    ranks?: Spreads;
}

interface SizeClass extends Region {
    from: Amount;
    to: Amount;
}

interface Thread extends Region {
    tid?: number;
    merged?: number;
}

interface Peak {
    source?: string;
    reason?: string;
    kernel?: string;
    busy?: boolean;
    gflops?: ByName<number>;
    reads?: ByName<{gb_per_second?: number}>;
}

interface SeriesFigure extends Origin {
    values: (Amount | null)[];
    coverages?: number[];
}

interface Series {
    name: string;
    dropped?: Amount;
    time_ns: Amount[];
    counts?: ByName<SeriesFigure>;
    metrics?: ByName<SeriesFigure>;
}

/** A function, a line or a piece of data. */
interface ProfileRow {
    name: string;
    /** A part of the function before it. */
    inlined: boolean;
    module?: string;
    samples: Amount;
    plain_samples?: Amount;
    inclusive_samples?: Amount;
    file_index?: number;
    line?: number;
    bytes?: Amount;
    source?: {file_index: number, line: number, text: string[]}[];
    notes?: string[];
    ranks?: {count: number, samples?: Spread};
}

/** Frame 0 is the whole profile, and every other comes after its caller. */
interface Frames {
    caller: number[];
    /** Indexes in `names` and `short_names`. */
    name: number[];
    own: Amount[];
    total: Amount[];
    names: string[];
    short_names: string[];
}

interface Profile {
    event: string;
    source?: string;
    unit?: string;
    period: Amount;
    samples: Amount;
    plain_samples?: Amount;
    lost?: Amount;
    throttled?: Amount;
    cut_stacks?: Amount;
    attribution?: string;
    method?: string;
    note?: string;
    has_stacks: boolean;
    files?: string[];
    functions: ProfileRow[];
    lines: ProfileRow[];
    data?: ProfileRow[];
    frames: Frames;
}

interface Statistics {
    runs: number;
    min: Amount;
    max: Amount;
    q1?: Amount;
    q3?: Amount;
    low?: Amount;
    high?: Amount;
    outliers?: number;
}

interface Comparison {
    ratio: number | null;
    low?: number | null;
    high?: number | null;
    confidence?: number;
    method?: string;
    verdict: string;
}

/** A benchmark, or a region in one. */
interface Benchmark extends Counted, Ending {
    name: string;
    function?: string;
    statistics?: ByName<Statistics>;
    comparison?: ByName<Comparison>;
    regions?: Benchmark[];
}

interface Result extends Counted, Ending {
    path: string;
    /** As a shell would take it, or "". */
    command: string;
    version?: string;
    machine?: {cpu?: string, architecture?: string, cpus?: number, kernel?: string, host?: string};
    job?: {rank?: number, size?: number};
    ranks?: Ranks;
    cache_model?: {geometry: string};
    interrupted?: boolean;
    warnings?: string[];
    regions?: Region[];
    regions_total?: Region;
    probe_cost?: Counted;
    peak?: Peak;
    series?: Series[];
    profile?: Profile;
    benchmarks?: Benchmark[];
    /** In words, if there are benchmarks. */
    conditions?: string;
}

interface DiffRow {
    kind: string;
    name?: string;
    module?: string;
    event?: string;
    metric?: string;
    old?: Figure;
    new?: Figure;
    /** In words. */
    change: string;
    change_percent?: number | null;
    comparison?: Comparison;
    obstacle?: string;
}

interface Diff {
    old: {path: string, failure?: string};
    new: {path: string, failure?: string};
    notes?: string[];
    subjects?: {old?: string, new?: string, rows?: DiffRow[]}[];
    gates?: {gate: string, outcome: string, findings?: {outcome: string, text: string}[]}[];
}

interface Contents {
    results: Result[];
    diff?: Diff;
    /** Of the metrics. */
    meanings: ByName<string>;
}
