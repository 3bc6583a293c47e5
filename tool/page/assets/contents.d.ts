// What ../page.c and ../charts.c put in the page. src/report/view.h explains blocks and tables.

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
    sources?: SourceFiles;
}

interface Section {
    title: string;
    blocks: Block[];
    looks: Look[];
    footnotes: string[];
    /** What a * means, if a figure here has one. */
    mark?: string;
}

type Block = Paragraph | TableBlock | Roofline | Series | Runs | Ranks | Frames;

interface Paragraph {
    kind: "heading" | "remark" | "warning";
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
}

interface Row {
    /** Those at the end may be left out, if they are empty. */
    cells: Cell[];
    depth?: number;
    kind?: "total" | "title" | "part";
    chart?: Listing;
    isOpen?: boolean;
}

/** Empty, plain text, or its text, its value and the index of its look. */
type Cell = 0 | string | [string, Amount, number];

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

/** Frame 0 is the whole profile, and every other comes after its caller. */
interface Frames {
    kind: "flame";
    caller: number[];
    /** An index of `names` and `shortNames`. */
    name: number[];
    own: (number | string)[];
    names: string[];
    shortNames: string[];
}

interface SourceFiles {
    paths: string[];
    samples: Amount;
    excerpts: [file: number, first: number, texts: string[]][];
    lines: [file: number, line: number, samples: number | string][];
}

/** Parts of the source files. */
interface Listing {
    spans: [file: number, first: number, count: number][];
    chosen?: number;
    notes?: string[];
}

// ---- What the scripts share ----

type Child = Node | string | null | undefined | false | Child[];
type Scale = {at: (value: number) => number, ticks: [number, string][]};
type Box = {left: number, right: number, top: number, bottom: number};
