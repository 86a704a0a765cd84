// Gives each example a button that copies its code, without the prompts and the output.

function codeOf(example) {
  const prompt = /^(>>>|\.\.\.)( |$)/;
  const lines = example.split("\n").filter((line) => prompt.test(line));
  return lines.map((line) => line.replace(prompt, "") + "\n").join("");
}

document.addEventListener("DOMContentLoaded", () => {
  for (const block of document.querySelectorAll("div.highlight pre")) {
    const code = codeOf(block.textContent);
    if (!code || !navigator.clipboard) continue;
    const button = document.createElement("button");
    button.className = "copy";
    button.textContent = "Copy code";
    button.onclick = async () => {
      await navigator.clipboard.writeText(code);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy code"), 1500);
    };
    block.after(button);
  }
});
