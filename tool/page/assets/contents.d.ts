// What ../page.c, charts.c, causes.c and code.c put in the page.
// src/report/view.h explains blocks and tables.

/** An integer past 2^53 is a string of its digits, and null is unavailable. */
type Amount = number | string | null;

interface Contents {
    /** Of the result, or of the old and the new one. */
    names: string[];
    views: View[];
}

interface View {
    label: string;
    /** Of a result. */
    title?: string;
    /** The first has no title, and stands above the others. */
    sections: Section[];
    code?: Code;
}

interface Section {
    title: string;
    blocks: Block[];
    looks: Look[];
    footnotes: string[];
    /** What a * means, if a figure here has one. */
    mark?: string;
}

type Block = Paragraph | TableBlock | Roofline | Series | Runs | Ranks | Causes | {kind: "flame"};

interface Paragraph {
    kind: "heading" | "remark" | "warning" | "passed" | "failed";
    text: string;
    label?: string;
}

// ---- Tables ----

interface TableBlock {
    kind: "table" | "tiles" | "facts";
    name: string;
    /** The first names the rows. */
    columns: Column[];
    rows: Row[];
}

interface Column {
    heading: string;
    subheading?: string;
    source?: string;
    group?: string;
    footnote?: number;
    isText?: boolean;
    isCode?: boolean;
    hasBars?: boolean;
    isKey?: boolean;
    isOrder?: boolean;
    extendsName?: boolean;
}

interface Row {
    /** Those at the end may be left out, if they are empty. */
    cells: Cell[];
    depth?: number;
    kind?: "total" | "title" | "part";
    opens?: Opening;
    isOpen?: boolean;
    isPinned?: boolean;
    remark?: string;
    /** What its name does, in a table that a script made. */
    follow?: () => void;
}

/** Empty, plain text, or more. Only a name that was shortened has the last. */
type Cell = 0 | string | [text: string, value: Amount, look: number, whole?: string];

/** What many cells have in common. */
interface Look {
    kind: "text" | "amount" | "share" | "source" | "bars";
    tone?: "better" | "worse";
    unit?: string;
    /** Its source, if that is not its column's. */
    source?: string;
    scaling?: string;
    /** They are numbered from 1 in each section. */
    footnote?: number;
}

// ---- Charts ----

interface Roofline {
    kind: "roofline";
    flops: [precision: string, gflops: number][];
    reads: [level: string, gbPerSecond: number][];
    regions: RoofPoint[];
    sizes: RoofPoint[];
    remark: string;
}

interface RoofPoint {
    label: string;
    description: string;
    kind: "memory-bound" | "compute-bound" | "";
    /** In flops per byte, if it has bytes. */
    intensity?: number;
    /** In GFLOP/s for each core. */
    rate: number;
}

interface Series {
    kind: "series";
    name: string;
    times: Amount[];
    figures: SeriesFigure[];
}

interface SeriesFigure {
    name: string;
    unit?: string;
    source: Cell;
    values: Amount[];
    /** How much of each sample's time was counted. It is empty if all of it was. */
    percents: number[];
}

interface Runs {
    kind: "runs";
    benchmarks: {name: string, samples: Sample[]}[];
}

/** One event of a benchmark, or of a region in it. */
interface Sample {
    region?: string;
    event: string;
    unit?: string;
    runs: Amount[];
    box: [min: Amount, q1: Amount, median: Amount, q3: Amount, max: Amount];
}

interface Ranks {
    kind: "ranks";
    title: string;
    each: [rank: number, ns: Amount][];
    slowest?: number;
}

interface Causes {
    kind: "causes";
    names: string[];
    whole: CauseBar;
    functions: CausesOfFunction[];
}

interface CauseBar {
    /** The cycles for each of the names. */
    parts: Amount[];
    /** Modelled over measured cycles, if there are samples enough. */
    ratio?: number;
}

interface CausesOfFunction extends CauseBar {
    /** An index of the code's functions. */
    function: number;
    lines: [file: number, line: number, parts: Amount[]][];
}

// ---- A profile ----

/** A function's name, here and in the types below, is an index of `names` and `shortNames`. */
interface Code {
    /** All of them. Those of an exact profile are counts of its first event. */
    samples: Amount;
    /** "samples", or that event. */
    counted: string;
    names: string[];
    shortNames: string[];
    functions: {name: number, spans: Span[], notes?: string[], assembly?: Instruction[]}[];
    paths: string[];
    excerpts: [file: number, first: number, texts: string[]][];
    lines: [file: number, line: number, samples: number | string][];
    hasStacks?: boolean;
    /** Frame 0 is the whole profile, and every other comes after its caller. */
    frames: {caller: number[], name: number[], own: (number | string)[]};
    /** Only an exact profile has these. The caller is -1 where a thread starts. */
    calls?: [caller: number, callee: number, calls: Amount, ...events: Amount[]][];
    events?: [name: string, unit: string][];
}

type Span = [file: number, first: number, count: number];
type Instruction = [address: string, text: string, samples: Amount, line?: string];

/** Parts of the source files. */
interface Listing {
    spans: Span[];
    chosen?: number;
}

/** What a row's name opens: source, or all about one of `functions`. */
type Opening = Listing | {function: number};

// ---- What the scripts share ----

type Child = Node | string | null | undefined | false | Child[];
type Scale = {at: (value: number) => number, ticks: [number, string][]};
type Box = {left: number, right: number, top: number, bottom: number};
