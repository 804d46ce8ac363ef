import { type PGlite, parse, protocol } from '@electric-sql/pglite';
import { LRUCache } from 'lru-cache';

/** A commit's statement depends on which tables it writes, so a workload has tens of them. */
const MAX_STATEMENT_COUNT = 128;
/** A plan that suits a small table can be quadratic on a large one, so plans are discarded after this much input. */
const CHARACTERS_PER_PLAN = 512 * 1024;

interface PreparedStatement {
  readonly name: string;
  readonly parameterTypes: readonly number[];
}

const { serialize } = protocol;

/** The named statements of one PGlite instance. `PGlite.query` would parse and plan on every call. */
export class PreparedStatements {
  readonly #pglite: PGlite;
  readonly #evictedNames: string[] = [];
  readonly #statements = new LRUCache<string, PreparedStatement>({
    max: MAX_STATEMENT_COUNT,
    dispose: ({ name }) => void this.#evictedNames.push(name),
  });
  #preparedCount = 0;
  #charactersSincePlanning = 0;

  constructor(pglite: PGlite) {
    this.#pglite = pglite;
  }

  /** The caller must be inside `PGlite.transaction`. */
  query<Row>(sql: string, parameters: readonly unknown[]): Promise<Row[]> {
    const pglite = this.#pglite;
    return pglite.runExclusive(async () => {
      const { name, parameterTypes } = this.#statements.get(sql) ?? (await this.#prepare(sql));
      const values = parameters.map((value, index) =>
        value === null || value === undefined
          ? null
          : (pglite.serializers[parameterTypes[index] ?? 0] ?? String)(value),
      );
      for (const value of values) this.#charactersSincePlanning += value?.length ?? 0;
      if (this.#charactersSincePlanning > CHARACTERS_PER_PLAN) {
        await this.#send(serialize.query('DISCARD PLANS'));
        // A large statement is planned before it grows its table, so the next one is planned again too.
        this.#charactersSincePlanning = Math.min(
          this.#charactersSincePlanning - CHARACTERS_PER_PLAN,
          CHARACTERS_PER_PLAN,
        );
      }
      const messages = await this.#send(
        serialize.bind({ statement: name, values }),
        serialize.describe({ type: 'P' }),
        serialize.execute({}),
      );
      return parse.parseResults(messages, pglite.parsers)[0]?.rows as Row[];
    });
  }

  async #prepare(sql: string): Promise<PreparedStatement> {
    const name = `s${++this.#preparedCount}`;
    const messages = await this.#send(
      ...this.#evictedNames.splice(0).map((evictedName) => serialize.close({ type: 'S', name: evictedName })),
      serialize.parse({ name, text: sql }),
      serialize.describe({ type: 'S', name }),
    );
    const statement = { name, parameterTypes: parse.parseDescribeStatementResults(messages) };
    this.#statements.set(sql, statement);
    return statement;
  }

  #send(...messages: Uint8Array[]): ReturnType<PGlite['execProtocolStream']> {
    return this.#pglite.execProtocolStream(Buffer.concat([...messages, serialize.sync()]), { syncToFs: false });
  }
}
