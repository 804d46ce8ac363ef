import { z } from 'zod';
import standard from './standard-names.json' with { type: 'json' };

/** Resource classes and traits are both plain names, standard or custom, and follow the same rules. */
export type NameKind = 'resourceClass' | 'trait';

/** A custom name. The standard names are built in. */
export interface NameRecord {
  readonly name: string;
  readonly updatedAt: number;
}

export const STANDARD_NAMES: Readonly<Record<NameKind, ReadonlySet<string>>> = {
  resourceClass: new Set(standard.resourceClasses),
  trait: new Set(standard.traits),
};

const STANDARD_CLASS_NAMES = new Map(standard.resourceClasses.map((name) => [name, name]));

/** Returns one shared string for each standard class, so that a Map compares pointers and not characters. */
export function internClassName(name: string): string {
  return STANDARD_CLASS_NAMES.get(name) ?? name;
}

export const NAME_KIND_LABELS: Readonly<Record<NameKind, string>> = { resourceClass: 'resource class', trait: 'trait' };

/** A provider with this trait serves every tree with which it has an aggregate in common. */
export const SHARING_TRAIT = 'MISC_SHARES_VIA_AGGREGATE';
export const DISABLED_TRAIT = 'COMPUTE_STATUS_DISABLED';

export function isCustomName(name: string): boolean {
  return /^CUSTOM_[A-Z0-9_]{1,248}$/.test(name);
}

export const symbolicNameInput = z.string().regex(/^[A-Z0-9_]{1,255}$/, {
  error: ({ input }) => `${JSON.stringify(String(input).slice(0, 255))} is not a name of A-Z, 0-9 and _`,
});
