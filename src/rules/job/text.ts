/** Wording that rules share. */

export function clip(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).toWellFormed()}…`;
}

/** As JSON escapes a character. */
export const unicodeEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** A user's text inside a message: short, quoted, and without control characters, which a warning may not hold. */
export function quote(text: string): string {
  return JSON.stringify(clip(text, 80)).replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

/** A name as it is, unless it needs quoting. */
export function show(name: string): string {
  return /^[\w./-]{1,253}$/.test(name) ? name : quote(name);
}

export function listOf(items: readonly string[], most = 3): string {
  const rest = items.length - most;
  return items.slice(0, most).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** Two letters that changed places count as one edit. */
function editDistance(a: string, b: string): number {
  let before: number[] = [];
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swapped = i > 0 && j > 0 && a[i] === b[j - 1] && a[i - 1] === b[j] ? before[j - 1]! + 1 : Infinity;
      next.push(Math.min(swapped, next[j]! + 1, row[j + 1]! + 1, row[j]! + (a[i] === b[j] ? 0 : 1)));
    }
    [before, row] = [row, next];
  }
  return row[b.length]!;
}

const bare = (word: string): string => word.toLowerCase().replace(/[-_.]/g, '');

/** The candidate that is a slip of the hand away from the word, or else one that ends in it. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const typed = bare(word.slice(0, 64));
  const distances = candidates.map((candidate) => editDistance(typed, bare(candidate)));
  const least = Math.min(...distances);
  if (least <= Math.max(1, Math.round(typed.length / 3))) return candidates[distances.indexOf(least)];
  return candidates.find((candidate) => typed.length > 3 && bare(candidate).endsWith(typed));
}
