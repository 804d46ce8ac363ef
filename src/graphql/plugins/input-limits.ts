import { Lexer, Source, TokenKind } from 'graphql';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';

export type Variables = Readonly<Record<string, unknown>>;

export function checkLimit(count: number, limit: number, unit: string): void {
  if (count > limit) throw new DomainError('LIMIT_EXCEEDED', `The query passes the limit of ${limit} ${unit}`);
}

const DEPTH_CHANGES: Partial<Record<TokenKind, number>> = {
  [TokenKind.BRACE_L]: 1,
  [TokenKind.BRACKET_L]: 1,
  [TokenKind.BRACE_R]: -1,
  [TokenKind.BRACKET_R]: -1,
};

/** Runs before the parser, which is recursive. */
export function checkQueryText(query: string): void {
  checkLimit(query.length, LIMITS.queryCharacters, 'characters. Send large inputs as variables.');
  const lexer = new Lexer(new Source(query));
  for (let depth = 0, tokenCount = 1; lexer.advance().kind !== TokenKind.EOF; tokenCount++) {
    depth += DEPTH_CHANGES[lexer.token.kind] ?? 0;
    checkLimit(tokenCount, LIMITS.queryTokens, 'tokens. Send large inputs as variables.');
    checkLimit(depth, LIMITS.inputDepth, 'levels of nesting');
  }
}

/** Runs before coercion, and checks the size of each collection before its elements. Returns the number of values. */
export function checkVariableSizes(variables: Variables): number {
  let valueCount = 0;
  let objectCount = 0;
  const checkCollection = (collection: object, depth: number): void => {
    const isList = Array.isArray(collection);
    const keys = isList ? undefined : Object.keys(collection);
    const { length } = keys ?? (collection as unknown[]);
    valueCount += length;
    checkLimit(valueCount, LIMITS.inputValues, 'values in its variables');
    checkLimit(length, LIMITS.inputCollectionSize, 'elements in one list or object of its variables');
    checkLimit(isList ? 0 : ++objectCount, LIMITS.inputObjects, 'objects in its variables');
    checkLimit(depth, LIMITS.inputDepth, 'levels of nesting in its variables');
    for (const value of isList ? collection : Object.values(collection)) {
      if (typeof value === 'object' && value !== null) checkCollection(value, depth + 1);
    }
  };
  checkCollection(variables, 0);
  return valueCount;
}
