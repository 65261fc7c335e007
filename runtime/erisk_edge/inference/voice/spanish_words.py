"""Model-written Spanish word lists for the first-person filter, as text that is split on first use."""

# Verbs whose stem keeps its vowel, and the members of the families in conjugation.py.
VERBS = """
abandonar abarcar abordar aborrecer abortar abrazar abrigar abrir absorber abstener abundar aburrir abusar acabar
acampar acariciar acceder acelerar aceptar acercar aclarar acoger acomodar acompañar aconsejar acosar acostumbrar
activar actualizar actuar acudir acumular acusar adaptar adelantar adelgazar adivinar adjuntar administrar admirar
admitir adoptar adorar afectar afeitar aferrar afirmar aflojar afrontar agachar agarrar agendar agobiar agotar agradar
agradecer agregar aguantar ahogar ahorcar ahorrar aislar ajustar alabar alcanzar alegrar alejar alimentar aliviar alojar
alquilar alterar alucinar alzar amanecer amar amargar amarrar amasar amenazar analizar andar angustiar anhelar animar
anotar ansiar antojar anunciar apagar aparcar aparecer aparentar apartar apasionar apañar apetecer aplaudir aplicar
aportar apoyar apreciar aprender aprovechar apuntar apurar arar armar arrancar arrastrar arreglar arriesgar arrojar
arruinar asar asegurar asesinar asignar asistir asociar asomar asombrar aspirar asumir asustar atacar atar atraer
atrapar atrever aumentar autolesionar avanzar averiguar avisar ayudar añadir añorar bailar bajar bancar barrer basar
bastar batir bañar beber besar bloquear bordar borrar botar brillar brindar bromear burlar buscar cabrear caer cagar
calcular callar calmar cambiar caminar cancelar cansar cantar captar carecer cargar casar castigar causar cavar cazar
ceder celebrar cenar centrar chambear charlar chatear checar chillar chingar chocar chupar citar cobrar cocinar coger
coincidir colaborar colocar combatir combinar comentar comer cometer comparar compartir competer completar complicar
componer comportar comprar comprender comprometer comunicar conceder concentrar concluir condenar conducir conectar
confiar confirmar conformar confundir conocer conquistar conservar considerar consistir constar constituir construir
consultar consumir contactar contagiar contemplar contener contestar continuar contraer contratar contribuir controlar
convencer convenir conversar convivir convocar copiar correr corresponder cortar coser crear crecer creer criar criticar
cruzar cubrir cuidar culpar cultivar cumplir curar currar cursar dañar deber decepcionar decidir declarar decorar
dedicar deducir definir defraudar dejar denominar denunciar depender deprimir derrochar derrumbar desagradar desahogar
desanimar desaparecer desarrollar desayunar descansar descargar descartar desconectar desconfiar desconocer describir
descubrir descuidar desear desesperar deshacer desmayar despreciar desprender destacar destrozar destruir desvelar
detectar detener determinar detestar diagnosticar dibujar dirigir disculpar discutir diseñar disfrutar disimular
disminuir disparar disponer distinguir distraer distribuir divorciar doblar dominar donar drogar duchar dudar durar
echar editar educar ejercer elaborar eliminar embarazar emborrachar emocionar empeorar emplear emprender empujar
enamorar encabronar encajar encantar encargar enfadar enfermar enfocar enfrentar enganchar engañar engordar enloquecer
enojar enredar ensayar enseñar enterar entrar entregar entrenar entretener entrevistar entristecer entusiasmar envejecer
enviar envidiar equivocar escapar escoger esconder escribir escuchar escurrir esperar establecer estallar estimar
estorbar estornudar estrenar estresar estudiar evaluar evitar exagerar examinar exhibir exigir existir experimentar
explicar explorar explotar exponer expresar extraer extrañar fabricar facilitar fallar fallecer faltar fascinar
fastidiar felicitar festejar fiar fijar fingir firmar flipar follar formar fracasar frenar frustrar fumar funcionar
fundar ganar garantizar gastar generar girar golpear gozar grabar graduar gritar guardar guiar guisar gustar hablar
hacer hallar hartar heredar huir hundir identificar ignorar ilusionar imaginar implicar imponer importar imprimir
incluir incomodar incorporar indicar influir informar ingresar iniciar inscribir insistir inspirar instalar insultar
intentar interesar interpretar interrumpir intervenir introducir intuir invadir inventar investigar invitar involucrar
jalar joder jubilar juntar jurar justificar juzgar labrar laburar lamentar lanzar largar lastimar lavar leer lesionar
levantar liar liberar librar ligar limitar limpiar llamar llegar llenar llevar llorar localizar lograr luchar lucir
madrugar madurar maltratar mamar mandar manejar mantener maquillar marcar marchar marear matar mear medicar meditar
mejorar mencionar merecer meter mezclar mirar modificar mojar molar molestar montar mudar nacer nadar narrar navegar
necesitar nombrar notar obedecer obligar observar obsesionar obtener ocultar ocupar ocurrir odiar ofender ofrecer
olvidar operar opinar oponer optar ordenar ordeñar organizar otorgar padecer pagar parar parecer parir participar partir
pasar pasear pedalear pegar peinar pelar pelear percibir perdonar permanecer permitir pertenecer pesar pescar picar
pillar pinchar pintar pisar planchar planear plantar plantear platicar poner portar poseer practicar precisar predicar
preguntar prender preocupar preparar presenciar presentar prestar presumir pretender procurar producir prohibir prometer
pronunciar proponer proporcionar proteger protestar provenir provocar publicar quedar quejar quemar quitar rayar
reaccionar realizar recaer recetar rechazar recibir reclamar recoger reconocer recorrer recuperar recurrir reducir
reflejar reflexionar regalar registrar regresar rehacer reiterar relacionar relajar relatar rellenar rentar renunciar
reparar repartir repasar representar requisar rescatar reservar residir resistir respetar respirar responder restar
resultar resumir retener retirar retomar retrasar reunir revelar revisar rezar robar rodear romper roncar saborear sacar
sacrificar salir saltar saludar salvar sanar sangrar secar separar señalar significar situar sobrar sobresalir
sobrevivir solicitar solucionar soplar soportar sorprender sospechar sostener subir suceder sudar sufrir suicidar
sujetar sumar superar suplicar suponer surgir suspender suspirar sustituir tapar tardar tejer temer tener terminar tirar
titular tocar tolerar tomar torturar toser trabajar traducir traer tragar traicionar tranquilizar transformar transmitir
trasladar tratar trillar triunfar tuitear tumbar ubicar unir urgir usar utilizar vaciar vacunar valer valorar variar
vencer vender venir viajar vigilar visitar vivir voltear vomitar votar
"""

# What the stem's last e, i, o or u becomes under stress.
STEM_CHANGES = {
    "ie": """
    acertar adquirir advertir alentar apretar arrepentir ascender atender atravesar calentar cerrar comenzar confesar
    consentir convertir defender descender despertar divertir empezar encender encerrar entender enterrar extender
    fregar gobernar herir hervir invertir manifestar mentir merendar negar nevar pensar perder preferir presentir
    quebrar querer recomendar referir regar requerir reventar segar sembrar sentar sentir sugerir temblar tender
    tropezar
    """,
    "ue": """
    acordar acostar almorzar apostar aprobar avergonzar cocer colar colgar comprobar concordar conmover consolar contar
    costar demostrar devolver doler dormir encontrar envolver esforzar forzar jugar llover moler morder morir mostrar
    mover poder probar promover recordar renovar reprobar resolver revolver rodar rogar soler soltar sonar soñar torcer
    volar volcar volver
    """,
    "i": """
    competir concebir conseguir corregir derretir despedir elegir impedir medir pedir perseguir rendir repetir seguir
    servir vestir
    """,
}

# Forms that no rule gives, as "first person | first or third | others".
IRREGULAR = {
    "ser": """soy somos fui fuí fuimos éramos seamos fuéramos fuésemos seré seremos seríamos | era sea fuera fuese sería
    | ser es eres sos sois son eras erais eran fue fué fuiste fuisteis fueron seas seáis sean fueras fueran fuesen
    serás será serán serías serían siendo sido""",
    "estar": """estoy toy estamos tamos estuve estuvimos estábamos estemos estuviéramos estuviésemos estaré estaremos
    estaríamos | estaba esté estuviera estuviese estaría | estar está estás estáis están estabas estaban estuvo
    estuviste estuvieron estés estén estuvieras estuvieran estarás estará estarán estarías estarían estando""",
    "haber": """he hemos habemos hube hubimos habíamos hayamos hubiéramos hubiésemos habré habremos habríamos | había
    haya hubiera hubiese habría | haber ha has habéis han hay habías habían hubo hubieron hayas hayan hubieras hubieran
    hubiesen habíais hayáis hubierais habréis habrás habrá habrán habrías habrían
    habiendo habido""",
    "ir": """voy vamos íbamos vayamos iré iremos iríamos vámonos | iba vaya iría | ir va vas vais van ibas iban vayas
    vayan irás irá irán irías irían yendo ido vete""",
    "dar": """doy damos di dí dimos dábamos demos diéramos daré daremos daríamos | daba dé diera diese daría | dar da
    das dais dan dabas daban dio dió diste dieron des den dieras dieran darás dará darán darías darían dando""",
    "ver": """veo vemos vi ví vimos veíamos veamos viéramos veré veremos veríamos | veía vea viera viese vería | ver ve
    ves veis ven veías veían vio vió viste vieron veas vean vieras vieran verás verá verán verías verían viendo""",
    "oír": """oigo oímos oí oíamos oigamos oiré oiremos | oía oyera oiría | oír oye oyes oyen oían oyó oíste oyeron oiga
    oigas oigan oirás oirá oyendo""",
    "reír": "río reímos reí reíamos riamos reiré | reía ría riera reiría | reír ríe ríes ríen reían rió rieron riendo",
    "sonreír": "sonrío sonreímos sonreí | sonreía sonría | sonreír sonríe sonríes sonríen sonrió sonriendo",
    "oler": "huelo olemos olí | olía huela | oler huele hueles huelen olió oliendo",
    "saber": "sé | |",
    "querer": "kiero qiero | |",
    "hacer": "| | haz",
    "poner": "| | pon",
    "tener": "| | ten",
}

# Homographs of verb forms that are almost never verbs.
NEVER_VERBS = """
acné amos andré animos anonimos ara aras are ares armando aro asa ase ate bando bebé bebés bidé blando blasfemos caché
café cafés canapé cara carné caso casos centimos chalé cliché cole comando comité como contrabando cosa cosas cuando de
dura duras e entre ese eses este estes estruendo extremos fernando grabe gramos hacia intimos josé kilogramos legitimos
libre libres libro maría marías maximos media medias medio mejores mida miligramos mimos minimos mole nada ojalá ola
olas olé optimos orlando para parqué parte paté pele pelo pelos pesimos pinche pinches porqué prestamos primos proximos
puré racimos ramos reclamos remos rené rolando se seria serias sinonimos sobre supremos tarda tarde tardes tenis tramos
tupé ultimos una unas une uno ésta éstas éste
"""

# More frequent as nouns or adjectives: verbs only where the context requires one.
MOSTLY_NOUNS = """
abandono aborto abrazo abrigo abuso acerca acierto acomodo acorde acoso activa activo acuerdo adelanto adjunta adjunto
afecto agenda agobio agrado ahogo ahorro ajuste alcance aliento alimento alivio almuerzo amarga amargo amenaza angustia
anhelo animo anuncio aparte aporte apoyo aprecio apuesta apuesto apunte apuro arma arranque arreglo asesino asombro
asomo ataque aumento avance aviso ayuda baile baja bajo banco barro base basto baño bebe beso bloqueo borde bordo bote
boto brillo busca cabreo calculo caliente calle calmo cambio camino canto carga cargo casa castigo causa cavo caza cazo
cena centro cerca charla checo cheque choque cierre cierro cita cobro cocina cojo coma combate comienzo completa
completo compra concierto condena conserva conservas consigo consiste consuelo consulta consumo contacto contagio
continuo contrato copia corro corta corte corto coso coste crio critica critico cruce cría crío cuelo cuenta cuento
cuesta culpa cultivo cura curo curro curso daño deber denuncia derroche derrumbe desahogo desanimo desarrollo desayuno
descanso descarga descuido deseo desmayo despido despierto desprecio destrozo desvelo diagnostico dibujo disculpa diseño
disimulo disparo divorcio doble domino ducha duda duelo duro embarazo empleo empuje encanto encargo encierro encuentro
enfado enferma enfermo enfoque engaño enojo enredo ensayo entera entero entierro entrega entrevista entusiasmo envidia
envio envío eras esfuerzo estima estorbo estornudo estreno estudio experimento extraña extraño fallo falta falto
fastidio festejo fija fijo firma firme firmes force forma fracaso freno fuera fuerza funde fundo gana gasto giro
gobierno goce gozo grito guarda guiso gusto guía haber harta harto incomodo informe ingreso inicio insulto intento
interese intereses invento ira juego junta junto labro laburo lamento larga largo liga ligo ligue limite limpia limpio
lio lista llama llena lleno logro lucha lucio lío madura maduro maltrato mama mando manejo manifiesto marca marcha marco
mareo mate media medico mejora mezcla molesta molesto molo monte monto muda mudo muestra muestro nado nieve nombre nota
oculta oculto pago paro parto pase paseo paso peino pelea pesar pesca pese peso pico pillo pincho pinta piso plancha
planta poder podre porte porto practica practico precisa preciso pregunta prenda presente presto programo protesta
prueba publica publico queja quiebro rayo rechazo recibo reclamo recuerdo reflejo regalo registro regreso relato relleno
renta renuncia reparto repaso requiso rescate reserva respeto respiro resta resto retiro retraso rezo riego rio robo
rodeo ronco rueda ruedo ruego río sabia saco sal sales salto saludo salvo sana sangre sano seca seco ser siembra sienta
sobra soplo soporte sospecha suelo suelta suelto sueño sujeto suma sumo suspiro tapa tardo tejo tienda tira tiro titular
titulo toma toque tortura trabajo trago traje traslado trato trillo triunfo tropiezo uso vacio vacuna vacuno vacía vacío
vale varia varias vario vaya venda vendas venga viaje vino visita vista visto viva vivo vomito voto vuelco vuelo
"""

# Of those, the ones that are verbs wherever they open a clause: "Trabajo en un banco".
OPENING_VERBS = """
camino consigo corro cuento deseo encuentro estudio extraño intento juego mando paso recuerdo saco sueño suelo trabajo
uso vivo
"""

# With "me", their subject is usually the speaker: "me sentía", but "me decía".
REFLEXIVE = """
aburrir acercar acordar acostar acostumbrar ahogar alegrar arrepentir atrever bañar callar casar comer cortar dedicar
despertar divertir dormir duchar enamorar encerrar encontrar enfadar enojar enterar equivocar esconder esforzar fijar
hallar imaginar ir levantar marchar marear meter morir mudar negar pasar perder poner quedar quejar reír rendir sentar
sentir suicidar tomar venir vestir volver
"""

# Their subject is hardly ever the speaker.
IMPERSONAL = """
agradar apetecer bastar consistir constar convenir costar doler durar encantar existir faltar fascinar gustar importar
interesar llover molar nevar ocurrir parecer resultar significar sobrar suceder valer
"""

# They introduce a clause about anything, so its subject need not be theirs: "creo que tenía fiebre".
OPINION = "creer decir imaginar pensar preguntar saber suponer ver"

# A sentence that opens with one, and no subject, is about its writer: "Pensaba que no".
INWARD = "creer desear esperar necesitar odiar pensar preferir querer saber sentir soler temer"

# Without its accent, their "-é" is still likelier a preterite than a command: "pense", but "espere".
NARRATED = """
acabar comenzar comprar dejar empezar encontrar engordar intentar llegar llorar lograr olvidar pasar pensar quedar soñar
terminar tomar vomitar
"""
