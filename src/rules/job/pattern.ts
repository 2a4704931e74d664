const WORD_BITS = 32;
/** Rows of the table, after one for each ASCII character. Names and patterns have no others. */
const [ANY, STAR, REACHED] = [128, 129, 130];

/** With no `?`, each fixed part can take the first place that it fits. That needs no table. */
function matchesStars(pattern: string, name: string): boolean {
  const [first = '', ...parts] = pattern.split('*');
  const last = parts.pop() ?? '';
  let at = first.length;
  for (const part of parts) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.endsWith(last) && at <= name.length - last.length;
}

/**
 * `*` is any run of characters and `?` is any one. The name is read once, with no going back: bit n of `reached` says
 * that what has been read can match the first n characters of the pattern, its stars aside.
 */
export function matchesPattern(pattern: string, name: string): boolean {
  const wildAt = pattern.search(/[*?]/);
  if (wildAt < 0) return pattern === name;
  if (!name.startsWith(pattern.slice(0, wildAt))) return false;
  if (!pattern.includes('?')) return matchesStars(pattern, name);

  const words = Math.floor(pattern.length / WORD_BITS) + 1;
  const table = new Int32Array((REACHED + 1) * words);
  let length = 0;
  for (const character of pattern) {
    const row = character === '*' ? STAR : character === '?' ? ANY : character.charCodeAt(0);
    if (character > '\x7f') return false;
    table[row * words + Math.floor(length / WORD_BITS)]! |= 1 << length;
    if (row !== STAR) length++;
  }

  const reached = table.subarray(REACHED * words);
  reached[0] = 1;
  for (let index = 0; index < name.length; index++) {
    const row = Math.min(name.charCodeAt(index), ANY);
    for (let word = 0, carry = 0; word < words; word++) {
      const moving = reached[word]! & (table[row * words + word]! | table[ANY * words + word]!);
      reached[word] = (moving << 1) | carry | (reached[word]! & table[STAR * words + word]!);
      carry = moving >>> (WORD_BITS - 1);
    }
  }
  return (reached[Math.floor(length / WORD_BITS)]! & (1 << length)) !== 0;
}
