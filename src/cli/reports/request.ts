/** The `request` of the API, from Placement's query string or from JSON. */
export function parseRequestArgument(text: string): object {
  if (!text.trimStart().startsWith('{')) return { query: text };
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The request begins with { but is not JSON: ${(error as Error).message}`);
  }
}
