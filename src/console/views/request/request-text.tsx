import type { FormEvent, KeyboardEvent, ReactNode } from 'react';
import type { PlacementRequestInput } from '../../api/generated.ts';
import { Field } from '../../components/fields.tsx';

export const DEFAULT_REQUEST = 'resources=VCPU:8,MEMORY_MB:32768';

/** Throws a SyntaxError for malformed JSON. The server validates everything else. */
function parseStrictly(text: string): PlacementRequestInput {
  return text.trimStart().startsWith('{') ? JSON.parse(text) : { query: text.trim().replace(/\s*\n\s*/g, '&') };
}

/** Accepts a `PlacementRequestInput` as JSON, or Placement's query string in which a line break stands for "&". */
export function parseRequestText(text: string): PlacementRequestInput {
  try {
    return parseStrictly(text);
  } catch {
    // Only an edited URL gets here, because `RequestField` blocks its form. The server then reports the error.
    return { query: text };
  }
}

function validateSyntax({ currentTarget }: FormEvent<HTMLTextAreaElement>): void {
  try {
    parseStrictly(currentTarget.value);
    currentTarget.setCustomValidity('');
  } catch (error) {
    currentTarget.setCustomValidity((error as SyntaxError).message);
  }
}

function submitOnControlEnter({ key, ctrlKey, metaKey, currentTarget }: KeyboardEvent<HTMLTextAreaElement>): void {
  if (key === 'Enter' && (ctrlKey || metaKey)) currentTarget.form?.requestSubmit();
}

export function RequestField({ defaultValue, rows }: { defaultValue: string; rows: number }): ReactNode {
  return (
    <Field label="Request">
      <textarea
        name="request"
        required
        spellCheck={false}
        rows={rows}
        defaultValue={defaultValue}
        onInput={validateSyntax}
        onKeyDown={submitOnControlEnter}
      />
    </Field>
  );
}
