import type { CapabilityValue } from '../../domain/capability.ts';
import { isNumericCode } from './numbers.ts';
import type { YamlValue } from './yaml-value.ts';

export const asList = (value: YamlValue): YamlValue[] => value.asList();
export const asText = (value: YamlValue): string => value.asText();
export const asTextList = (value: YamlValue): string[] => value.asList().map(asText);

export function asNumber({ value, createError }: YamlValue): number {
  if (typeof value === 'number') return value;
  throw createError([], value === undefined ? 'is missing' : 'must be a number, without quotes or separators');
}

/** Reads each of `fields` as an optional number. */
export function asNumbers<Key extends string>(fields: Record<Key, YamlValue>): Partial<Record<Key, number>> {
  const entries = Object.entries<YamlValue>(fields).map(([key, value]) => [key, value.readOptional(asNumber)]);
  return Object.fromEntries(entries);
}

export function parseCapability(value: YamlValue): CapabilityValue {
  if (Array.isArray(value.value)) return asTextList(value);
  const isCode = typeof value.value === 'number' && isNumericCode(value.asText());
  return isCode ? value.asText() : (value.asJson() as CapabilityValue);
}
