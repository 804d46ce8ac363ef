import { isDeepStrictEqual } from 'node:util';
import { escapeUnprintable } from '../escape.ts';
import { formatCount } from '../terminal.ts';
import type { FileRecord } from './serialize.ts';

const PLURALS = {
  aggregate: 'aggregates',
  provider: 'providers',
  policy: 'policies',
  queue: 'queues',
  quota: 'quotas',
  'server group': 'server groups',
};

export interface FieldChange {
  readonly field: string;
  /** Null if the field is absent. */
  readonly from: unknown;
  readonly to: unknown;
}

export interface Difference {
  readonly action: 'create' | 'update' | 'delete';
  readonly kind: keyof typeof PLURALS;
  readonly name: string;
  readonly changes: readonly FieldChange[];
}

/** Fields that are compared entry by entry. */
const MAP_FIELDS = ['inventories', 'capabilities', 'metadata'];

/** Returns at most one difference. A field that is undefined in `desired` is not compared. */
export function diffRecord(
  kind: Difference['kind'],
  name: string,
  current: FileRecord | undefined,
  desired: FileRecord,
): Difference[] {
  const changes = Object.entries(desired).flatMap(([field, to]) => {
    if (to === undefined) return [];
    if (!MAP_FIELDS.includes(field)) return diffField(field, current?.[field], to);
    const before = new Map(Object.entries(current?.[field] ?? {}));
    const after = new Map(Object.entries(to ?? {}));
    const keys = [...new Set([...before.keys(), ...after.keys()])].sort();
    return keys.flatMap((key) => diffField(`${field}.${key}`, before.get(key), after.get(key)));
  });
  if (current) return changes.length > 0 ? [{ action: 'update', kind, name, changes }] : [];
  const isInformative = ({ field, to }: FieldChange): boolean => field !== 'name' && !isDeepStrictEqual(to, []);
  return [{ action: 'create', kind, name, changes: changes.filter(isInformative) }];
}

function diffField(field: string, from: unknown = null, to: unknown = null): FieldChange[] {
  return isDeepStrictEqual(from, to) ? [] : [{ field, from, to }];
}

const SIGNS = { create: '+', update: '~', delete: '-' } as const;

export function formatDifference({ action, kind, name, changes }: Difference): string[] {
  const formatValue = (value: unknown): string => (value === null ? '(none)' : JSON.stringify(value));
  const details = changes.map(
    ({ field, from, to }) => `    ${field}: ${action === 'update' ? `${formatValue(from)} -> ` : ''}${formatValue(to)}`,
  );
  return [`${SIGNS[action]} ${kind} ${name}`, ...details].map(escapeUnprintable);
}

/** For example "create 2 providers and 1 policy; delete 1 provider". */
export function summarizeDifferences(differences: readonly Difference[], tense: 'past' | 'future'): string {
  return Object.keys(SIGNS)
    .flatMap((action) => {
      const counts = Object.entries(PLURALS).flatMap(([kind, plural]) => {
        const { length } = differences.filter((difference) => difference.action === action && difference.kind === kind);
        return length > 0 ? formatCount(length, kind, plural) : [];
      });
      const verb = tense === 'past' ? `${action}d` : action;
      return counts.length > 0 ? `${verb} ${new Intl.ListFormat('en').format(counts)}` : [];
    })
    .join('; ');
}
