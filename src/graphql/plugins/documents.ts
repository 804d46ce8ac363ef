import {
  type DocumentNode,
  type ExecutionArgs,
  type FieldNode,
  type GraphQLError,
  type GraphQLSchema,
  getOperationAST,
  KnownFragmentNamesRule,
  NoFragmentCyclesRule,
  NoUnusedFragmentsRule,
  type OperationDefinitionNode,
  parse,
  UniqueFragmentNamesRule,
  validate,
} from 'graphql';
import { LRUCache } from 'lru-cache';
import { LIMITS } from '../../domain/limits.ts';
import { createHttpError } from './errors.ts';
import { checkLimit, checkQueryText } from './input-limits.ts';
import type { BerthPlugin } from './operation-context.ts';
import { type SelectedField, SelectionTrees } from './selections.ts';

/** If these hold, fragment expansion terminates and covers the whole document. */
const FRAGMENT_RULES = [UniqueFragmentNamesRule, KnownFragmentNamesRule, NoUnusedFragmentsRule, NoFragmentCyclesRule];

const VALIDATION_OPTIONS = { maxErrors: LIMITS.errorsPerReply };

/** Estimates of the memory that a cached document retains, including its compiled code. */
const BYTES_PER = { document: 16_384, character: 4, token: 400, selection: 4096 };

/** The trees of each document, or the errors of `FRAGMENT_RULES`. */
const analyses = new WeakMap<DocumentNode, SelectionTrees | readonly GraphQLError[]>();

function analyzeDocument(schema: GraphQLSchema, document: DocumentNode): SelectionTrees | readonly GraphQLError[] {
  return analyses.getOrInsertComputed(document, () => {
    checkLimit(document.definitions.length, LIMITS.queryDefinitions, 'operations and fragments');
    const errors = validate(schema, document, FRAGMENT_RULES, VALIDATION_OPTIONS);
    return errors.length > 0 ? errors : new SelectionTrees(schema, document);
  });
}

/** Enforces the limits on a document's size, depth and aliases. Each document is validated once. */
export function useDocumentLimits(schema: GraphQLSchema): BerthPlugin {
  const parseWithinLimits = (query: string): DocumentNode => {
    checkQueryText(query);
    const document = parse(query);
    analyzeDocument(schema, document);
    return document;
  };
  // Yoga's own validation cache builds its key from the names of all rules on every request, which is measurably slower.
  const validationErrors = new WeakMap<DocumentNode, readonly GraphQLError[]>();
  const validateFragmentsFirst: typeof validate = (_, document, rules) =>
    validationErrors.getOrInsertComputed(document, () => {
      const analysis = analyzeDocument(schema, document);
      return analysis instanceof SelectionTrees ? validate(schema, document, rules, VALIDATION_OPTIONS) : analysis;
    });
  return {
    onParse: ({ setParseFn }) => setParseFn(parseWithinLimits),
    onValidate: ({ setValidationFn }) => setValidationFn(validateFragmentsFirst),
  };
}

/** Storage for Yoga's parser cache. Every other cache of an operation is keyed weakly on its document. */
export function createDocumentCache(schema: GraphQLSchema): LRUCache<string, DocumentNode> {
  return new LRUCache({
    maxSize: LIMITS.cachedQueryBytes,
    sizeCalculation(document, query) {
      const analysis = analyzeDocument(schema, document);
      return (
        BYTES_PER.document +
        BYTES_PER.character * query.length +
        BYTES_PER.token * (document.tokenCount ?? 0) +
        BYTES_PER.selection * (analysis instanceof SelectionTrees ? analysis.selectionCount : 0)
      );
    },
  });
}

/** An operation of a valid document. */
export interface Operation {
  readonly schema: GraphQLSchema;
  readonly document: DocumentNode;
  readonly definition: OperationDefinitionNode;
  readonly fields: readonly SelectedField[];
  readonly widths: ReadonlyMap<FieldNode, number>;
}

/** Memoizes `prepare`, so that a plugin does its static work once for each operation. */
export function memoizeByOperation<Prepared>(
  prepare: (operation: Operation) => Prepared,
): (args: ExecutionArgs) => Prepared {
  const cache = new WeakMap<OperationDefinitionNode, Prepared>();
  return ({ schema, document, operationName }) => {
    const definition = getOperationAST(document, operationName);
    if (!definition) {
      throw createHttpError(400, 'OPERATION_RESOLUTION_FAILURE', 'operationName must name an operation of the query');
    }
    return cache.getOrInsertComputed(definition, () => {
      const { byOperation, widths } = analyzeDocument(schema, document) as SelectionTrees;
      return prepare({ schema, document, definition, fields: byOperation.get(definition) ?? [], widths });
    });
  };
}
