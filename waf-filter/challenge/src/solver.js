// Browsers offer their own SHA-256 only over HTTPS, and it is slow for short messages.
(() => {
  const { cookie = "", puzzle = "", secs = "" } = document.documentElement.dataset;
  const [, bits, signature] = puzzle.split(".");
  /** @param {string} text */
  const say = (text) => document.querySelector("p")?.replaceChildren(text);

  /** @type {number[]} */
  const primes = [];
  for (let n = 2; primes.length < 64; n++) if (primes.every((p) => n % p)) primes.push(n);
  const K = Int32Array.from(primes, (p) => (Math.cbrt(p) % 1) * 2 ** 32);
  const H = Int32Array.from(primes.slice(0, 8), (p) => (Math.sqrt(p) % 1) * 2 ** 32);
  // One padded block: the signature, then the solution.
  const w = new Int32Array(64);
  for (let i = 0; i < 4; i++) w[i] = parseInt(signature.slice(8 * i, 8 * i + 8), 16);
  w[5] = 1 << 31;
  w[15] = 160;
  /** @type {(x: number, by: number) => number} */
  const rotate = (x, by) => (x >>> by) | (x << (32 - by));

  /** @param {number} solution */
  function zeroBits(solution) {
    w[4] = solution;
    let a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7];
    for (let i = 0; i < 64; i++) {
      if (i >= 16) {
        const x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + w[i - 7] + (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) + (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10));
      }
      const t = (h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + K[i] + w[i]) | 0;
      const u = ((rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
      h = g; g = f; f = e; e = (d + t) | 0;
      d = c; c = b; b = a; a = (t + u) | 0;
    }
    return Math.clz32(a + H[0]);
  }

  /** @param {number} solution */
  function finish(solution) {
    const pair = `${cookie}=${puzzle}.${solution}`;
    // Without it, a form that another site posts here would come without the cookie.
    const crossSite = location.protocol === "https:" ? "; Secure; SameSite=None" : "";
    document.cookie = `${pair}; Path=/; Max-Age=${secs}${crossSite}`;
    if (!document.cookie.includes(pair)) return say("This site needs cookies. Allow them, and reload this page.");
    const recent = (sessionStorage.getItem(cookie) ?? "").split(" ").filter((at) => Date.now() - Number(at) < 30000);
    sessionStorage.setItem(cookie, [...recent, Date.now()].join(" "));
    if (recent.length >= 4) return say("The site keeps asking, perhaps because your address keeps changing. Reload this page in a minute.");
    location.reload();
  }

  /** In slices, so that the page answers meanwhile. @param {number} first */
  function search(first) {
    const wanted = Number(bits), end = first + 2 ** 17;
    for (let n = first; n < end; n++) if (zeroBits(n) >= wanted) return finish(n);
    setTimeout(search, 0, end);
  }

  say("To keep robots out, this site gives your browser a short calculation. It goes on by itself.");
  setTimeout(search, 0, 0);
})();
