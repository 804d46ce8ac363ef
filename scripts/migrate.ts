// Writes the next migration: the difference between the existing migrations and schema.prisma. Needs no network.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { PGlite } from '@electric-sql/pglite';
import { program } from 'commander';
import { readMigrations } from '../src/store/migrations.ts';
import { diffSchema } from './schema-diff.ts';

program
  .name('npm run migrate --')
  .argument('<name>', 'lower-case letters, digits and underscores')
  .option('--empty', 'write a migration even if the tables match, for a change of data only')
  .parse();
const [name = ''] = program.args;
if (!/^[a-z0-9_]+$/.test(name)) program.error(`"${name}" may contain only lower-case letters, digits and underscores`);

const migrations = readMigrations();
await using pglite = await PGlite.create();
for (const migration of migrations) await pglite.exec(migration.sql);
const sql = await diffSchema(pglite, readFileSync('prisma/schema.prisma', 'utf8'));
if (!sql && !program.opts().empty) program.error('The migrations already match prisma/schema.prisma');

const number = Number.parseInt(migrations.at(-1)?.name ?? '0', 10) + 1;
const directory = `prisma/migrations/${String(number).padStart(4, '0')}_${name}`;
mkdirSync(directory);
writeFileSync(`${directory}/migration.sql`, `${sql}\n`);
console.log(`Wrote ${directory}/migration.sql:\n\n${sql}`);
