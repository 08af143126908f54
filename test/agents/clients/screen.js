/** What the pattern's first group holds at its last match. Earlier matches are prompts in the transcript. */
export const lastMatch = (screen, pattern) => [...screen.matchAll(pattern)].at(-1)?.[1];
