import {
  type DirectiveNode,
  type DocumentNode,
  type FieldNode,
  type FragmentDefinitionNode,
  type GraphQLField,
  type GraphQLNamedType,
  type GraphQLSchema,
  getNamedType,
  isInterfaceType,
  isObjectType,
  Kind,
  type OperationDefinitionNode,
  type SelectionSetNode,
} from 'graphql';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { checkLimit } from './input-limits.ts';

/** One use of a field in an operation, after fragment expansion. */
export interface FieldUse {
  readonly node: FieldNode;
  readonly parentType: GraphQLNamedType | undefined;
  /** Undefined for an introspection field, or an unknown one. */
  readonly definition: GraphQLField<unknown, unknown> | undefined;
  /** The directives of the field, and of all fields and fragments that enclose it. */
  readonly directives: readonly DirectiveNode[];
}

/** One response key. Its inherited members are those of its first use. */
export interface SelectedField extends FieldUse {
  readonly uses: readonly FieldUse[];
  readonly children: readonly SelectedField[];
}

interface Scope {
  readonly selectionSet: SelectionSetNode | undefined;
  readonly parentType: GraphQLNamedType | undefined;
  readonly directives: readonly DirectiveNode[];
}

/**
 * The response tree of each operation in a document whose fragments are acyclic. The constructor enforces the limits
 * on that tree. It runs before validation and compilation, which can take more than linear time.
 */
export class SelectionTrees {
  readonly byOperation = new Map<OperationDefinitionNode, SelectedField[]>();
  /** The number of selections below each field. */
  readonly widths = new Map<FieldNode, number>();
  /** Fields and fragments, counted once for each use. */
  selectionCount = 0;
  readonly #schema: GraphQLSchema;
  readonly #fragments = new Map<string, FragmentDefinitionNode>();
  #aliasCount = 0;
  #comparisonCount = 0;

  constructor(schema: GraphQLSchema, { definitions }: DocumentNode) {
    this.#schema = schema;
    for (const node of definitions) {
      if (node.kind === Kind.FRAGMENT_DEFINITION) this.#fragments.set(node.name.value, node);
    }
    for (const node of definitions) {
      if (node.kind !== Kind.OPERATION_DEFINITION) continue;
      const parentType = schema.getRootType(node.operation) ?? undefined;
      this.byOperation.set(node, this.#buildTree([{ selectionSet: node.selectionSet, parentType, directives: [] }], 1));
    }
  }

  #buildTree(scopes: readonly Scope[], depth: number): SelectedField[] {
    const usesByKey = new Map<string, FieldUse[]>();
    for (const scope of scopes) this.#collectFields(scope, usesByKey);
    if (usesByKey.size > 0) checkLimit(depth, LIMITS.queryDepth, 'levels of depth');
    return Array.from(usesByKey.values(), (uses) => {
      // Validation compares each pair of fields that share a response key, including their arguments.
      for (const { node } of uses) this.#comparisonCount += (uses.length - 1) * (1 + getArgumentsLength(node) / 4);
      checkLimit(this.#comparisonCount, LIMITS.queryRepeats, 'comparisons between repeated fields');
      const countBefore = this.selectionCount;
      const childScopes = uses.map(({ node: { selectionSet }, definition, directives }) => ({
        selectionSet,
        parentType: getNamedType(definition?.type),
        directives,
      }));
      const children = this.#buildTree(childScopes, depth + 1);
      const width = this.selectionCount - countBefore;
      for (const { node } of uses) this.widths.set(node, Math.max(width, this.widths.get(node) ?? 0));
      return { ...(uses[0] as FieldUse), uses, children };
    });
  }

  #collectFields(scope: Scope, usesByKey: Map<string, FieldUse[]>): void {
    const { parentType } = scope;
    const fields = isObjectType(parentType) || isInterfaceType(parentType) ? parentType.getFields() : undefined;
    for (const node of scope.selectionSet?.selections ?? []) {
      checkLimit(++this.selectionCount, LIMITS.queryFields, 'fields, after fragment expansion');
      // A valid selection has at most @skip and @include. Validation rejects any other document.
      const directives = node.directives?.length
        ? [...scope.directives, ...node.directives.slice(0, 2)]
        : scope.directives;
      if (node.kind === Kind.FIELD) {
        if (node.alias) this.#countAlias(node.alias.value);
        const use = { node, parentType, definition: fields?.[node.name.value], directives };
        usesByKey.getOrInsert((node.alias ?? node.name).value, []).push(use);
        continue;
      }
      const fragment = node.kind === Kind.INLINE_FRAGMENT ? node : this.#fragments.get(node.name.value);
      const fragmentType = fragment?.typeCondition && this.#schema.getType(fragment.typeCondition.name.value);
      const selectionSet = fragment?.selectionSet;
      this.#collectFields({ selectionSet, parentType: fragmentType ?? parentType, directives }, usesByKey);
    }
  }

  #countAlias(alias: string): void {
    checkLimit(++this.#aliasCount, LIMITS.queryAliases, 'aliases');
    // Compiled code builds the result from plain objects, on which this key would set the prototype.
    if (alias === '__proto__') throw new DomainError('INVALID', '__proto__ cannot be an alias');
  }
}

/** Yields `fields` and all their descendants, parents first. */
export function* walkFields(fields: readonly SelectedField[]): Generator<SelectedField> {
  for (const field of fields) {
    yield field;
    yield* walkFields(field.children);
  }
}

function getArgumentsLength(node: FieldNode): number {
  return (node.arguments?.at(-1)?.loc?.end ?? 0) - (node.arguments?.[0]?.loc?.start ?? 0);
}
