import { InvalidArgumentError, Option } from 'commander';

export function createIntegerParser(minimum: number, maximum: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= minimum && Number(text) <= maximum) return Number(text);
    throw new InvalidArgumentError(`Expected an integer from ${minimum} to ${maximum}.`);
  };
}

/** The parser of a repeatable option. */
export function appendValue(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

export function createPluginOption(): Option {
  const description = 'module with filters, weighers and strategies; repeatable';
  return new Option('--plugin <file>', description).argParser(appendValue);
}

export const parseCount = createIntegerParser(1, 999_999);

export const UNIT_SECONDS: Readonly<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400 };

/** Parses "90", "90s", "15m", "1.5h" or "7d" to seconds. */
export function parseDuration(text: string): number {
  const [, amount, unit = ''] = /^(\d{1,7}(?:\.\d+)?)([smhd]?)$/.exec(text) ?? [];
  if (amount) return Number(amount) * (UNIT_SECONDS[unit] ?? 1);
  throw new InvalidArgumentError('Expected a duration such as 90s, 15m, 12h or 7d.');
}

/** Parses a duration to the time that long before now. */
export function parseAge(text: string): Date {
  return new Date(Math.max(0, Date.now() - parseDuration(text) * 1000));
}

export function parseInstant(text: string): Date {
  return convertInstant(text, 'Expected a time with its offset, such as 2030-01-31T14:00:00Z.');
}

/** Parses "2030-01-31" (in UTC), "2030-01-31T12:00+01:00" or "7d" (before now). */
export function parseTime(text: string): Date {
  if (/^[\d.]+[smhd]$/.test(text)) return parseAge(text);
  const instant = /^[\d-]{10}$/.test(text) ? `${text}T00:00Z` : text;
  return convertInstant(instant, 'Expected 2030-01-31, 2030-01-31T12:00Z, or a duration before now such as 7d.');
}

/** `Date` would accept 02-30, as a day in March. */
function convertInstant(text: string, errorMessage: string): Date {
  try {
    return new Date(Temporal.Instant.from(text).epochMilliseconds);
  } catch {
    throw new InvalidArgumentError(errorMessage);
  }
}

export function parseHttpUrl(text: string): string {
  if (URL.canParse(text) && /^https?:\/\/[^@?#]+$/i.test(text)) return text;
  throw new InvalidArgumentError('Expected an http or https URL with no password or query.');
}

export interface Label {
  readonly key: string;
  readonly value: string;
}

export function appendLabel(text: string, previous: Label[] = []): Label[] {
  const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (key) return [...previous, { key, value }];
  throw new InvalidArgumentError('Expected KEY=VALUE.');
}
