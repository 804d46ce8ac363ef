import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { DEFAULT_RULES } from '../../src/service/access.ts';

const page = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8');
const UNITS: Record<string, number> = { '': 1, KiB: 2 ** 10, s: 1, MiB: 2 ** 20 };

it('docs/operations.md states the actual limits', () => {
  const rows = [...page.matchAll(/\| ([\d,]+) ?(\w*) \| `(\w+)` \|$/gm)];
  const stated = rows.map(([, digits, unit, name]) => [name, Number(digits!.replaceAll(',', '')) * UNITS[unit!]!]);
  expect(stated.length).toBeGreaterThan(15);
  expect(LIMITS).toMatchObject(Object.fromEntries(stated));
});

it('docs/operations.md lists every action', () => {
  const rows = page.split('| Subject | Actions |')[1]!.split('\n\n')[0]!.split('\n');
  const actions = rows.flatMap((row) => {
    const [, subjects = [], verbs = []] = row.split('|').map((cell) => cell.match(/\w+/g) ?? []);
    return subjects.flatMap((subject) => verbs.map((verb) => `${subject}:${verb}`));
  });
  expect(actions.sort()).toEqual(Object.keys(DEFAULT_RULES).sort());
});
