import type { AmountFragment } from '../api/generated.ts';

const LOCALE = 'en-US';
const NO_BREAK_SPACE = '\u00a0';
const MAX_INLINE_JSON_LENGTH = 64;
const NUMBER_FORMAT = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 1 });
const TIME_FORMAT = new Intl.DateTimeFormat(LOCALE, {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  hourCycle: 'h23',
});

/** Each list starts at the unit of the stored amount. */
const UNIT_SCALES = new Map([
  ['MEMORY_MB', { base: 1024, units: ['MiB', 'GiB', 'TiB', 'PiB'] }],
  ['DISK_GB', { base: 1024, units: ['GiB', 'TiB', 'PiB'] }],
  ['NET_BW_EGR_KILOBIT_PER_SEC', { base: 1000, units: ['kb/s', 'Mb/s', 'Gb/s', 'Tb/s'] }],
  ['NET_BW_IGR_KILOBIT_PER_SEC', { base: 1000, units: ['kb/s', 'Mb/s', 'Gb/s', 'Tb/s'] }],
]);

const CLASS_LABELS: Record<string, string> = {
  VCPU: 'vCPU',
  PGPU: 'GPU',
  MEMORY_MB: 'memory',
  DISK_GB: 'disk',
  SRIOV_NET_VF: 'VF',
  NET_BW_EGR_KILOBIT_PER_SEC: 'egress',
  NET_BW_IGR_KILOBIT_PER_SEC: 'ingress',
};

const PRIMARY_CLASSES = ['VCPU', 'PCPU', 'MEMORY_MB', 'PGPU', 'VGPU', 'DISK_GB'];

/** Compares digits numerically, so that rack-2 precedes rack-10. */
export const compareNames = new Intl.Collator(LOCALE, { numeric: true }).compare;

export function sortByClass<Item extends { resourceClass: string }>(items: readonly Item[]): Item[] {
  const getRank = ({ resourceClass }: Item): number => PRIMARY_CLASSES.indexOf(resourceClass) + 1 || Infinity;
  return items.toSorted((a, b) => getRank(a) - getRank(b) || compareNames(a.resourceClass, b.resourceClass));
}

/** The distinct classes of `items`, in display order. */
export function listClasses(items: readonly { resourceClass: string }[]): string[] {
  return [...new Set(sortByClass(items).map(({ resourceClass }) => resourceClass))];
}

export function sumBy<Item>(items: readonly Item[], getValue: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + getValue(item), 0);
}

export function sumByClass(amounts: readonly AmountFragment[]): AmountFragment[] {
  return Array.from(
    Map.groupBy(amounts, ({ resourceClass }) => resourceClass),
    ([resourceClass, group]) => ({ resourceClass, amount: sumBy(group, ({ amount }) => amount) }),
  );
}

export function formatNumber(value: number): string {
  return NUMBER_FORMAT.format(value);
}

export function formatCount(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** Only an exact 0 or 1 is shown as 0% or 100%. */
export function formatPercent(ratio: number): string {
  if (ratio > 0 && ratio < 0.01) return '<1%';
  return `${ratio < 1 ? Math.min(99, Math.round(ratio * 100)) : Math.round(ratio * 100)}%`;
}

export function computeRatio(used: number, capacity: number): number {
  return capacity > 0 ? used / capacity : Math.sign(used);
}

/** Returns the largest unit of `resourceClass` that is at most `amount`. Its name is empty for a class without units. */
export function selectUnit(resourceClass: string, amount: number): { name: string; size: number } {
  const { base, units } = UNIT_SCALES.get(resourceClass) ?? { base: 1, units: [''] };
  const exponent = units.findLastIndex((_, index) => index === 0 || base ** index <= amount);
  return { name: units[exponent] ?? '', size: base ** exponent };
}

export function formatAmount(resourceClass: string, amount: number): string {
  const { name, size } = selectUnit(resourceClass, amount);
  return amount === 0 ? '0' : `${formatNumber(amount / size)} ${name}`.trim();
}

export function formatFraction(resourceClass: string, used: number, capacity: number): string {
  return `${formatAmount(resourceClass, used)} of ${formatAmount(resourceClass, capacity)}`;
}

export function formatResources(amounts: readonly AmountFragment[]): string {
  const formatResource = ({ resourceClass, amount }: AmountFragment): string =>
    `${formatAmount(resourceClass, amount)} ${CLASS_LABELS[resourceClass] ?? resourceClass}`.replaceAll(
      ' ',
      NO_BREAK_SPACE,
    );
  return sortByClass(sumByClass(amounts)).map(formatResource).join(' · ');
}

export function formatDuration(durationMs: number): string {
  const seconds = Math.max(0, Math.round(durationMs / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 3 * 60) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ''}`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / (24 * 60))} days`;
}

export function formatTime(time: string | number): string {
  return TIME_FORMAT.format(new Date(time));
}

/** Converts an enum value such as NEVER_FITS to "Never fits". */
export function formatEnum(value: string): string {
  return value.charAt(0).toUpperCase() + value.slice(1).toLowerCase().replaceAll('_', ' ');
}

/** Indents `value` as JSON, and keeps each short object or list on one line. */
export function formatJson(value: unknown, indent = ''): string {
  const inlineText = JSON.stringify(value, null, 1).replace(/\n */g, ' ');
  if (typeof value !== 'object' || value === null || inlineText.length <= MAX_INLINE_JSON_LENGTH) return inlineText;
  const isList = Array.isArray(value);
  const lines = Object.entries(value).map(
    ([key, item]) => `${indent}  ${isList ? '' : `${JSON.stringify(key)}: `}${formatJson(item, `${indent}  `)}`,
  );
  return `${isList ? '[' : '{'}\n${lines.join(',\n')}\n${indent}${isList ? ']' : '}'}`;
}
