# The sentence that follows a question, in each language that we can tell, and the words that tell it.
en:
  told_by: '\b(the|what|which|who|how|is|are|of|and|does|with|translate|into|English)\b'
  letter: Answer with the letter alone.
  alone: Give the answer alone, with no sentence around it.
  fields: Answer with one JSON object that has the keys {}.
  labels: "Answer with one of these labels alone: {}."
  number: You may show your working. End with a line that starts with "Answer:" and gives the number.
  math: You may show your working. Put the final answer in \boxed{}.
es:
  told_by: '[¿¡ñ]|\b(el|los|las|del|y|es|qué|cuál|cuánt[oa]s?|cómo|dónde|quién|factura|fecha|hola)\b|ción\b'
  letter: Responde solo con la letra.
  alone: Da solo la respuesta, sin ninguna frase alrededor.
  fields: Responde con un único objeto JSON que tenga las claves {}.
  labels: "Responde solo con una de estas etiquetas: {}."
  number: Puedes mostrar los pasos. Termina con una línea que empiece por "Respuesta:" y dé el número.
  math: Puedes mostrar los pasos. Escribe la respuesta final dentro de \boxed{}.
pt:
  told_by: '[ãõ]|\b(é|uma|em|dos|quant[oa]s|quem|fatura)\b'
  letter: Responda apenas com a letra.
  alone: Dê apenas a resposta, sem nenhuma frase à volta.
  fields: Responda com um único objeto JSON que tenha as chaves {}.
  labels: "Responda apenas com um destes rótulos: {}."
  number: Pode mostrar os passos. Termine com uma linha que comece por "Resposta:" e dê o número.
  math: Pode mostrar os passos. Escreva a resposta final dentro de \boxed{}.
fr:
  told_by: '\b(les|est|une|et|quel(le)?s?|combien|dans|pour|avec|où|facture)\b'
  letter: Réponds uniquement par la lettre.
  alone: Donne uniquement la réponse, sans phrase autour.
  fields: Réponds par un seul objet JSON ayant les clés {}.
  labels: "Réponds uniquement par l'une de ces étiquettes : {}."
  number: Tu peux détailler le calcul. Termine par une ligne qui commence par "Réponse :" et donne le nombre.
  math: Tu peux détailler le calcul. Écris la réponse finale dans \boxed{}.
de:
  told_by: '\b(der|ist|und|eine?|viele?|von|welche[rs]?|für|nicht|Rechnung)\b|ß'
  letter: Antworte nur mit dem Buchstaben.
  alone: Gib nur die Antwort an, ohne einen Satz darum.
  fields: Antworte mit genau einem JSON-Objekt mit den Schlüsseln {}.
  labels: "Antworte nur mit einer dieser Bezeichnungen: {}."
  number: Du darfst den Rechenweg zeigen. Beende mit einer Zeile, die mit "Antwort:" beginnt und die Zahl nennt.
  math: Du darfst den Rechenweg zeigen. Schreibe die Endantwort in \boxed{}.
it:
  told_by: '\b(è|gli|di|che|quant[ie]|della|dell|fattura)\b'
  letter: Rispondi solo con la lettera.
  alone: Dai solo la risposta, senza alcuna frase attorno.
  fields: Rispondi con un solo oggetto JSON che abbia le chiavi {}.
  labels: "Rispondi solo con una di queste etichette: {}."
  number: Puoi mostrare i passaggi. Termina con una riga che inizi con "Risposta:" e dia il numero.
  math: Puoi mostrare i passaggi. Scrivi la risposta finale dentro \boxed{}.
zh:
  told_by: '[的是了吗哪么这个们为请]'
  letter: 只回答选项的字母。
  alone: 只给出答案，不要写成句子。
  fields: 只用一个 JSON 对象回答，其键为 {}。
  labels: 只回答以下标签之一：{}。
  number: 可以写出计算过程。最后一行以“答案：”开头，并给出数字。
  math: 可以写出计算过程。把最终答案写在 \boxed{} 中。
ja:
  told_by: '[ぁ-ん]'
  letter: 選択肢の文字だけで答えてください。
  alone: 文にせず、答えだけを書いてください。
  fields: キー {} を持つ JSON オブジェクトを一つだけ返してください。
  labels: 次のラベルのうち一つだけで答えてください：{}。
  number: 途中の計算を書いてもかまいません。最後の行は「答え：」で始めて、数を書いてください。
  math: 途中の計算を書いてもかまいません。最終的な答えは \boxed{} に入れてください。
